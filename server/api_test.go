package server

import (
	"maps"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf/server/internal/rpc"
	"github.com/segivf/segivf/test/apicheck"
	"github.com/segivf/segivf/test/faultstore"
)

func TestAPIIsKept(t *testing.T) { apicheck.Keep(t, "testdata/api.txt", apicheck.API(t, ".")) }

// A ServeMux can't list its patterns, so every method is tried on the path of each that is known.
// The frozen server's exchanges, in testdata/frozen, hold what the routes answer.
func TestRoutesAreKept(t *testing.T) {
	const file = "testdata/routes.txt"
	f := openAt(t, t.TempDir(), Options{})
	recorded, err := os.ReadFile(file)
	must(t, err)
	example := strings.NewReplacer("{name}", "c", "{id}", "1", "{field}", "f", "{vector}", "v",
		"{snapshot}", "s", "{file}", "f", "{$}", "")
	known := slices.AppendSeq([]string{"GET /dashboard", "GET /dashboard/{file}"}, maps.Keys(f.byPattern))
	var routes []string
	for _, line := range slices.AppendSeq(known, strings.Lines(string(recorded))) {
		path := example.Replace(strings.Fields(line)[1])
		for _, method := range []string{"GET", "PUT", "POST", "PATCH", "DELETE"} {
			if _, pattern := f.mux.Handler(httptest.NewRequest(method, path, nil)); pattern != "/" {
				routes = append(routes, pattern)
			}
		}
	}
	apicheck.Keep(t, file, routes)
}

func TestGRPCMethodsAreKept(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	var methods []string
	for name, service := range f.newGRPC(nil).GetServiceInfo() {
		for _, m := range service.Methods {
			methods = append(methods, name+"/"+m.Name)
		}
	}
	// These are registered with their service, and answer UNIMPLEMENTED.
	methods = slices.DeleteFunc(methods, func(m string) bool {
		return m == "grpc.health.v1.Health/Watch" || m == "grpc.health.v1.Health/List"
	})
	apicheck.Keep(t, "testdata/grpc.txt", methods)
	for _, service := range rpc.Methods() {
		for _, m := range service {
			if f.byPattern[m.Route].handler == nil {
				t.Errorf("%s has no route", m.FullName())
			}
		}
	}
}

// Dashboards and alerts name the series.
func TestMetricsAreKept(t *testing.T) {
	store := faultstore.New()
	f := openIn(t, inBucket(store, "db"), Options{BackupTo: inBucket(store, "copy")})
	f.ok("PUT C", lineConfig)
	f.ok("PUT C/points", numberedPoints(0, 20))
	eventually(t, "an audit", func() bool {
		f.ok("POST C/points/query", `{"query":[1]}`)
		return f.shows("segivf_collection_recall{")()
	})
	_, metrics := f.do("GET /metrics", "")
	var series []string
	for line := range strings.Lines(metrics) {
		if nameAndKind, own := strings.CutPrefix(line, "# TYPE segivf_"); own {
			series = append(series, "segivf_"+strings.TrimSpace(nameAndKind))
		}
	}
	apicheck.Keep(t, "testdata/metrics.txt", series)
}
