package server

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/segivf/segivf/test/apicheck"
)

func TestAPIIsKept(t *testing.T) { apicheck.Keep(t, "testdata/api.txt", apicheck.API(t, ".")) }

// A ServeMux can't list its patterns, so every method is tried on the path of each recorded one.
// The frozen server's exchanges, in testdata/frozen, hold what the routes answer.
func TestRoutesAreKept(t *testing.T) {
	const file = "testdata/routes.txt"
	f := openAt(t, t.TempDir(), Options{})
	recorded, err := os.ReadFile(file)
	must(t, err)
	example := strings.NewReplacer("{name}", "c", "{id}", "1", "{field}", "f", "{vector}", "v",
		"{snapshot}", "s", "{$}", "")
	var routes []string
	for line := range strings.Lines(string(recorded)) {
		path := example.Replace(strings.Fields(line)[1])
		for _, method := range []string{"GET", "PUT", "POST", "PATCH", "DELETE"} {
			if _, pattern := f.mux.Handler(httptest.NewRequest(method, path, nil)); pattern != "/" {
				routes = append(routes, pattern)
			}
		}
	}
	apicheck.Keep(t, file, routes)
}
