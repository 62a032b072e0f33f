package lake

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// The weaker layers of settings name a server that refuses everything.
func TestTheCatalogSaysWhereS3Is(t *testing.T) {
	config := thaw(t)["iceberg"]
	wrong := httptest.NewServer(http.NotFoundHandler())
	defer wrong.Close()
	metadata, err := os.ReadFile(glob(t, frozen, "v1/bucket/iceberg/db/docs/metadata/00006-*")[0])
	must(t, err)
	right := config.Properties["s3.endpoint"]
	at := func(endpoint string) string {
		return fmt.Sprintf(`{"s3.endpoint": %q, "s3.region": "mars-1"}`, endpoint)
	}
	for _, c := range []struct{ defaults, variable, user, overrides, table string }{
		{at(wrong.URL), right, "", "{}", "{}"},
		{at(wrong.URL), wrong.URL, right, "{}", "{}"},
		{"{}", wrong.URL, wrong.URL, at(right), "{}"},
		{"{}", wrong.URL, "", at(wrong.URL), at(right)},
	} {
		t.Setenv("AWS_ENDPOINT_URL", c.variable)
		catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/config") {
				fmt.Fprintf(w, `{"defaults": %s, "overrides": %s}`, c.defaults, c.overrides)
			} else {
				fmt.Fprintf(w, `{"metadata-location": "s3://frozen/m", "metadata": %s, "config": %s}`, metadata,
					c.table)
			}
		}))
		defer catalog.Close()
		config.Catalog = catalog.URL
		config.Properties["s3.endpoint"] = c.user
		if c.user == "" {
			delete(config.Properties, "s3.endpoint")
		}
		tb, err := Open(t.Context(), config)
		must(t, err)
		defer tb.Close()
		frozenCases(t, "iceberg")[0].check(t, tb, false)
		got := tb.info.Files.Addressing
		if len(got) != 2 || got["s3.endpoint"] != right || got["s3.region"] != "mars-1" {
			t.Errorf("%+v: Spark's tasks would get %v", c, got)
		}
	}
}

func TestAMissingColumnIsNamedWithTheNearest(t *testing.T) {
	for format, config := range thaw(t) {
		tb, err := Open(t.Context(), config)
		must(t, err)
		defer tb.Close()
		for _, name := range []string{"lnag", "LANG", "meta.lang"} {
			_, err := tb.Searcher(t.Context(),
				SearchOptions{Column: "emb", Where: "id > 0 and not " + name + " = 'en'"})
			want := fmt.Sprintf(`no column %q; the nearest is "lang"`, name)
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: %v", format, err)
			}
		}
	}
}

func TestAValueOfAnotherTypeThanItsColumnGetsAWarning(t *testing.T) {
	for format, config := range thaw(t) {
		tb, err := Open(t.Context(), config)
		must(t, err)
		defer tb.Close()
		for where, want := range map[string]string{
			"lang = 7":                          `column "lang" has the type string, and no number matches it`,
			"id > 0 and not lang < 1":           "no number matches it",
			"id in ('7', '8')":                  `column "id" has the type long, and no text matches it`,
			"id in (7, '8') or lang = 'en'":     "[]",
			"id is null or lang is not null":    "[]",
			"lang like 'e%' and not (id = 1.5)": "[]",
		} {
			s, err := tb.Searcher(t.Context(), SearchOptions{Column: "emb", Where: where})
			must(t, err)
			answer, err := s.Search(t.Context(), nil, QueryOptions{})
			if err := errors.Join(err, s.Close()); err != nil || !strings.Contains(fmt.Sprint(answer.Warnings), want) {
				t.Errorf("%s, %s: %q, %v", format, where, answer.Warnings, err)
			}
		}
	}
}
