package server

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// storeMetrics has the series of the buckets, the cache and the backups, as far as the server has those.
type storeMetrics struct {
	server *Server
	home   segivf.Location
}

// Describe describes nothing, since the series depend on the options.
func (storeMetrics) Describe(chan<- *prometheus.Desc) {}

func (m storeMetrics) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	put := func(name string, kind prometheus.ValueType, value int64, help string, labels prometheus.Labels) {
		desc := prometheus.NewDesc("segivf_"+name, help, nil, labels)
		out <- prometheus.MustNewConstMetric(desc, kind, float64(value))
	}
	s := m.server
	var writes int64
	if s.service.Writable() == nil {
		writes = 1
	}
	put("writer", gauge, writes, "1 while this server takes writes.", nil)
	for store, at := range map[string]segivf.Location{"data": m.home, "backup": s.options.BackupTo} {
		if hidden.Of(&at).Store == nil {
			continue
		}
		t, labels := hidden.Of(&at).Traffic(), prometheus.Labels{"store": store}
		for kind, n := range map[string]int64{
			"get": t.Gets, "head": t.Heads, "put": t.Puts, "list": t.Lists, "delete": t.Deletes,
		} {
			labels := prometheus.Labels{"store": store, "kind": kind}
			put("store_requests_total", counter, n, "Requests to an object store.", labels)
		}
		put("store_failures_total", counter, t.Failures, "Requests with no answer, or an error of the store's.", labels)
		put("store_read_bytes_total", counter, t.BytesRead, "Bytes from an object store.", labels)
		put("store_written_bytes_total", counter, t.BytesWritten, "Bytes to an object store.", labels)
	}
	if hidden.Of(&m.home).Store != nil && m.home.Cache != nil {
		c := hidden.Of(m.home.Cache).Stats()
		put("cache_limit_bytes", gauge, c.Size, "Disk that the cache may take.", nil)
		put("cache_bytes", gauge, c.Used, "Disk that the cache takes.", nil)
		put("cache_missing_bytes", gauge, c.Missing, "Bytes of open collections that are not in the cache.", nil)
		put("cache_evicted_bytes_total", counter, c.EvictedBytes, "Bytes that have made room for others.", nil)
		put("cache_waits_total", counter, c.Waits, "Times that a request waited for bytes from the store.", nil)
	}
	if only := s.service.Hosted; only != nil {
		for _, series := range only.Series() {
			kind := gauge
			if strings.HasSuffix(series.Name, "_total") {
				kind = counter
			}
			put(series.Name, kind, series.Value, series.Help, nil)
		}
	}
	if s.options.BackupTo.Path != "" {
		began := s.backups.succeeded.Load()
		put("backup_success_timestamp_seconds", gauge, began, "When the last good backup began.", nil)
		put("backup_failures_total", counter, s.backups.failures.Load(), "Scheduled backups that failed.", nil)
	}
}
