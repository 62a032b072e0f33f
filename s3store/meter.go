package s3store

import (
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/segivf/segivf/iopath"
)

// meter counts requests beneath the SDK, where its retries show too.
type meter struct {
	client s3.HTTPClient

	gets, heads, puts, lists, deletes, failures, read, written atomic.Int64
}

func (m *meter) counter(r *http.Request) *atomic.Int64 {
	switch {
	case r.Method == http.MethodHead:
		return &m.heads
	case r.Method == http.MethodDelete:
		return &m.deletes
	case r.Method != http.MethodGet:
		return &m.puts
	case r.URL.Query().Has("list-type") || r.URL.Query().Has("uploads"):
		return &m.lists
	}
	return &m.gets
}

func (m *meter) Do(r *http.Request) (*http.Response, error) {
	m.counter(r).Add(1)
	m.written.Add(max(r.ContentLength, 0))
	reply, err := m.client.Do(r)
	if err != nil && r.Context().Err() == nil || err == nil && reply.StatusCode >= http.StatusInternalServerError {
		m.failures.Add(1)
	}
	if err == nil {
		reply.Body = iopath.Counted(reply.Body, &m.read)
	}
	return reply, err
}

// Traffic returns the counts since New.
func (s *Store) Traffic() iopath.Traffic {
	m := s.meter
	return iopath.Traffic{
		Gets: m.gets.Load(), Heads: m.heads.Load(), Puts: m.puts.Load(), Lists: m.lists.Load(),
		Deletes: m.deletes.Load(), Failures: m.failures.Load(),
		BytesRead: m.read.Load(), BytesWritten: m.written.Load(),
	}
}
