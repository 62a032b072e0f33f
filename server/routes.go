package server

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/segivf/segivf/server/internal/console"
	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

// handler returns the result field of a response, which may be one that streams.
type handler func(c *call) (any, error)

// route is how gRPC finds a handler, and its rules.
type route struct {
	handler handler
	writes  bool
}

func (s *Server) routes() *http.ServeMux {
	const C = "/collections/{name}"
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /collections":     listCollections,
		"GET " + C:             collectionInfo,
		"GET " + C + "/exists": collectionExists,

		"GET /aliases":                       listAllAliases,
		"GET " + C + "/aliases":              listAliases,
		"GET /snapshots":                     listSnapshots,
		"GET " + C + "/snapshots":            listSnapshots,
		"GET /snapshots/{snapshot}":          downloadSnapshot,
		"GET " + C + "/snapshots/{snapshot}": downloadSnapshot,

		"GET /cluster":           clusterStatus,
		"GET /cluster/telemetry": needsCluster,
		"GET " + C + "/cluster":  collectionCluster,
		"GET " + C + "/shards":   listShardKeys,
		"GET /issues":            listIssues,
		"GET /telemetry":         telemetry,

		"GET " + C + "/points/{id}":          getPoint,
		"POST " + C + "/points":              decoded(retrieve),
		"POST " + C + "/points/scroll":       decoded(scroll),
		"POST " + C + "/points/count":        decoded(count),
		"POST " + C + "/facet":               decoded(facet),
		"POST " + C + "/points/query":        searchOne[qdrant.Query](pointsResult),
		"POST " + C + "/points/query/groups": searchOne[qdrant.GroupQuery](groupsResult),
		"POST " + C + "/points/query/batch":  searchMany[qdrant.Query](pointsResult),
		"POST " + C + "/points/search":       searchOne[qdrant.OldQuery](hitsResult),
		"POST " + C + "/points/search/batch": searchMany[qdrant.OldQuery](hitsResult),

		"POST " + C + "/points/search/groups":         searchOne[qdrant.OldGroupQuery](groupsResult),
		"POST " + C + "/points/recommend":             searchOne[qdrant.Recommend](hitsResult),
		"POST " + C + "/points/recommend/batch":       searchMany[qdrant.Recommend](hitsResult),
		"POST " + C + "/points/recommend/groups":      searchOne[qdrant.RecommendGroups](groupsResult),
		"POST " + C + "/points/discover":              searchOne[qdrant.Discover](hitsResult),
		"POST " + C + "/points/discover/batch":        searchMany[qdrant.Discover](hitsResult),
		"POST " + C + "/points/search/matrix/pairs":   matrix(qdrant.MatrixPairs),
		"POST " + C + "/points/search/matrix/offsets": matrix(qdrant.MatrixOffsets),
	} {
		mux.Handle(pattern, s.observed(pattern, s.guarded(true, s.answered(h.run))))
		s.byPattern[pattern] = route{h, false}
	}
	for pattern, h := range map[string]handler{
		"PUT " + C:                       decoded(createCollection),
		"PATCH " + C:                     decoded(updateCollection),
		"DELETE " + C:                    deleteCollection,
		"PUT " + C + "/index":            decoded(createIndex),
		"DELETE " + C + "/index/{field}": deleteIndex,

		"PUT " + C + "/vectors/{vector}":    decoded(createVector),
		"DELETE " + C + "/vectors/{vector}": deleteVector,

		"POST /collections/aliases":             decoded(changeAliases),
		"POST /snapshots":                       createSnapshot,
		"POST " + C + "/snapshots":              createSnapshot,
		"DELETE /snapshots/{snapshot}":          deleteSnapshot,
		"DELETE " + C + "/snapshots/{snapshot}": deleteSnapshot,
		"PUT /snapshots/recover":                decoded(recoverSnapshot),
		"PUT " + C + "/snapshots/recover":       decoded(recoverSnapshot),

		"POST /cluster/recover":        needsCluster,
		"DELETE /cluster/peer/{id}":    needsCluster,
		"POST " + C + "/cluster":       changeShards,
		"PUT " + C + "/shards":         changeShards,
		"POST " + C + "/shards/delete": changeShards,
		"DELETE /issues":               clearIssues,

		"PUT " + C + "/points":                 decoded(updateOne[qdrant.Upsert]),
		"POST " + C + "/points/delete":         decoded(updateOne[qdrant.Delete]),
		"POST " + C + "/points/payload":        decoded(updateOne[qdrant.SetPayload]),
		"PUT " + C + "/points/payload":         decoded(updateOne[qdrant.OverwritePayload]),
		"POST " + C + "/points/payload/delete": decoded(updateOne[qdrant.DeletePayload]),
		"POST " + C + "/points/payload/clear":  decoded(updateOne[qdrant.ClearPayload]),
		"PUT " + C + "/points/vectors":         decoded(updateOne[qdrant.UpdateVectors]),
		"POST " + C + "/points/vectors/delete": decoded(updateOne[qdrant.DeleteVectors]),
		"POST " + C + "/points/batch":          decoded(updateMany),
	} {
		mux.Handle(pattern, s.observed(pattern, s.guarded(true, s.answered(h.runWrite))))
		s.byPattern[pattern] = route{h, true}
	}
	for _, pattern := range []string{"POST /snapshots/upload", "POST " + C + "/snapshots/upload"} {
		mux.Handle(pattern, s.observed(pattern, s.guarded(true, s.answered(handler(uploadSnapshot).runUpload))))
	}
	mux.Handle("/", s.observed("/", s.guarded(true, s.answered(noRoute))))

	for _, name := range []string{"qdrant.Collections", "qdrant.Points", "qdrant.Qdrant", "qdrant.Snapshots"} {
		mux.HandleFunc("POST /"+name+"/", refuseGRPC)
	}

	// These must answer under overload, so they are not admitted.
	console.Mount(mux)
	mux.Handle("GET /metrics", s.guarded(true, s.metrics.handler))
	mux.Handle("GET /{$}", s.guarded(false, http.HandlerFunc(version)))
	const alive = "healthz check passed"
	for probe, answer := range map[string]string{"healthz": alive, "livez": alive, "readyz": "all shards are ready"} {
		mux.Handle("GET /"+probe, s.guarded(false, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if s.service.Closed() {
				http.Error(w, service.ErrShutDown.Error(), http.StatusServiceUnavailable)
				return
			}
			_, _ = io.WriteString(w, answer) // a failure means that the client has gone
		})))
	}
	return mux
}

// decoded adapts a handler that takes a request's body.
func decoded[T any](h func(*call, *T) (any, error)) handler {
	return func(c *call) (any, error) {
		request := new(T)
		if err := c.decode(request); err != nil {
			return nil, err
		}
		return h(c, request)
	}
}

// missingFeature finds, in the routes of Qdrant that this server lacks, the word for the feature.
var missingFeature = regexp.MustCompile(`^(?:/collections/[^/]+)?/(cluster|locks|optimizations|quotas|shards)(?:/|$)`)

func noRoute(c *call) error {
	r := c.request
	path := r.URL.EscapedPath()
	if match := missingFeature.FindStringSubmatch(path); match != nil {
		return service.Invalid.Errorf("not supported: %s (%.20s %.200s)", match[1], r.Method, r.URL.EscapedPath())
	}
	return service.NotFound.Errorf("no such route: %.20s %.200s", r.Method, path)
}

// refuseGRPC sends no body, since a gRPC client reads the status from headers only if they end the stream.
func refuseGRPC(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", "12") // UNIMPLEMENTED
	w.Header().Set("Grpc-Message", "not supported: gRPC on the REST port; its own is usually 6334")
	w.WriteHeader(http.StatusUnsupportedMediaType)
}

// clientVersion finds the minor version in the user agent of one of Qdrant's clients, such as go-client/v1.19.0.
func clientVersion(userAgent string) (minor int, known bool) {
	name, version, _ := strings.Cut(userAgent, "/")
	rest, first := strings.CutPrefix(strings.TrimPrefix(version, "v"), "1.")
	digits, _, patched := strings.Cut(rest, ".")
	if !first || !patched || !strings.HasSuffix(name, "-client") && name != "qdrant-js" {
		return 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 8)
	return int(n), err == nil
}

// apiVersion is the version of the API to report. Qdrant's clients warn unless that is within one minor version of
// their own, so each is told its own.
func apiVersion(userAgent string) string {
	if minor, known := clientVersion(userAgent); known {
		return "1." + strconv.Itoa(minor) + ".0"
	}
	return "1.21.0"
}

func version(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"title":"segivf","version":"`+apiVersion(r.UserAgent())+`"}`) // as for health
}
