package server

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func (s *Server) newMetrics(home segivf.Location) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectionMetrics{s.service}, storeMetrics{s, home}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	gauge := func(name, help string, value func() int64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("segivf_requests_in_flight", "Requests admitted and not yet answered.", func() int64 {
		claims, _ := s.budget.InUse()
		return int64(claims)
	})
	gauge("segivf_request_memory_bytes", "Memory set aside for the requests in flight.", func() int64 {
		_, bytes := s.budget.InUse()
		return bytes
	})
	gauge("segivf_memory_limit_bytes", "The budget for all memory.", func() int64 { return s.limits.memory })
	gauge("segivf_connections", "Open connections.", func() int64 { return int64(len(s.connections.places)) })
	gauge("segivf_connections_limit", "The most connections.", func() int64 { return int64(s.limits.connections) })
	gauge("segivf_collections_open_limit", "The most that are open.", func() int64 { return int64(s.limits.maxOpen) })
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}),
		requests: add.NewCounterVec(prometheus.CounterOpts{
			Name: "segivf_requests_total", Help: "Requests answered.",
		}, []string{"route", "code"}),
		seconds: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "segivf_request_duration_seconds", Help: "Time from a request's header to the end of its response.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 18),
		}, []string{"route"}),
	}
}

// observed counts and logs the requests for one route.
func (s *Server) observed(route string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start, recorder := time.Now(), &statusRecorder{w, http.StatusOK}
		next.ServeHTTP(recorder, r)
		s.observe(route, r, recorder.status, start)
	})
}

func (s *Server) observe(route string, r *http.Request, status int, start time.Time) {
	took := time.Since(start)
	s.metrics.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	s.metrics.seconds.WithLabelValues(route).Observe(took.Seconds())
	s.options.Logger.LogAttrs(r.Context(), slog.LevelDebug, "request",
		slog.String("method", r.Method), slog.String("path", r.URL.Path), slog.Int("status", status),
		slog.Float64("seconds", took.Seconds()), slog.String("client", r.RemoteAddr))
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// collectionMetrics reads the service's Stats at the time of a scrape.
type collectionMetrics struct{ collections *service.Service }

// Describe describes nothing, since the collections come and go.
func (collectionMetrics) Describe(chan<- *prometheus.Desc) {}

func (m collectionMetrics) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	all := m.collections.Stats(context.Background())
	total := func(name string, kind prometheus.ValueType, value int64, help string) {
		desc := prometheus.NewDesc("segivf_collections_"+name, help, nil, nil)
		out <- prometheus.MustNewConstMetric(desc, kind, float64(value))
	}
	total("open", gauge, int64(all.Open), "Open collections.")
	total("memory_bytes", gauge, all.OpenMemory, "Memory set aside for the open collections.")
	total("opens_total", counter, all.Opens, "Times that a collection was opened.")
	total("failed", gauge, int64(all.Failed), "Collections that could not be opened or read, when last tried.")
	total("failures_total", counter, all.Failures, "Times that a collection could not be opened or read.")
	failed := prometheus.NewDesc("segivf_collection_failed", "1 for a collection that could not be opened or read.",
		[]string{"collection"}, nil)
	for _, collection := range all.FailedNames {
		out <- prometheus.MustNewConstMetric(failed, gauge, 1, strings.ToValidUTF8(collection, "\uFFFD"))
	}
	for collection, s := range all.Collections {
		put := func(name string, kind prometheus.ValueType, value float64, help string) {
			desc := prometheus.NewDesc("segivf_collection_"+name, help, []string{"collection"}, nil)
			out <- prometheus.MustNewConstMetric(desc, kind, value, collection)
		}
		put("points", gauge, float64(s.Rows), "Live points.")
		put("deleted_points", gauge, float64(s.Deleted), "Deleted points that await a merge.")
		put("segments", gauge, float64(len(s.Segments)), "Segments.")
		put("bytes", gauge, float64(s.Bytes), "Size of the segments.")
		put("generation", gauge, float64(s.Generation), "The commit being served.")
		put("commits_total", counter, float64(s.Commits), "Commits.")
		put("merges_total", counter, float64(s.Merges), "Merges.")
		put("audited_queries", gauge, float64(s.Audit.Queries), "The latest audits, on which the recall rests.")
		put("audit_seconds_total", counter, s.Audit.Time.Seconds(), "Time that audits have taken.")
		if s.Audit.Queries > 0 {
			put("recall", gauge, s.Audit.Recall, "Mean recall of the audited searches.")
			put("recall_low", gauge, s.Audit.Low, "Lower end of the recall's 95% confidence interval.")
			put("recall_high", gauge, s.Audit.High, "Upper end of the recall's 95% confidence interval.")
		}
	}
}
