package server

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
)

// reading matches the routes that change nothing. It is written apart from the table of routes, to check that.
var reading = regexp.MustCompile(`^GET |^POST /collections/\{name\}/(facet|points)` +
	`(/(scroll|count|query|search|recommend|discover)\b.*)?$`)

func TestAReadOnlyKeyAllowsJustTheReads(t *testing.T) {
	recorded, err := os.ReadFile("testdata/routes.txt")
	must(t, err)
	open := regexp.MustCompile(`^GET /(\{\$\}|healthz|livez|readyz|dashboard.*)$`)
	wildcard := regexp.MustCompile(`\{\w+(\.\.\.)?\}`)
	for _, o := range []Options{{APIKey: "all", ReadOnlyAPIKey: "read"}, {ReadOnlyAPIKey: "read"}} {
		f := openAt(t, t.TempDir(), o)
		for line := range strings.Lines(string(recorded)) {
			pattern := strings.TrimSpace(line)
			status := func(header, key string) int {
				route := strings.TrimSuffix(wildcard.ReplaceAllString(pattern, "1"), "{$}")
				r := request(route, strings.NewReader("{}"))
				r.Header.Set(header, key)
				got, _ := f.send(r)
				return got
			}
			for _, got := range []int{status("Api-Key", "read"), status("Authorization", "Bearer read")} {
				if got == http.StatusUnauthorized || (got != http.StatusForbidden) != reading.MatchString(pattern) {
					t.Errorf("%s with the read-only key: %d", pattern, got)
				}
			}
			if got := status("Api-Key", ""); (got != http.StatusUnauthorized) != open.MatchString(pattern) {
				t.Errorf("%s with no key: %d", pattern, got)
			}
			if got := status("Api-Key", "all"); got == http.StatusForbidden {
				t.Errorf("%s with the other key: %d", pattern, got)
			}
		}
	}
	if _, err := Open(t.TempDir(), Options{APIKey: "same", ReadOnlyAPIKey: "same"}); err == nil {
		t.Error("one key is both")
	}
}
