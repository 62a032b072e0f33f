package service

import (
	"cmp"
	"math"

	"github.com/go-json-experiment/json"

	"github.com/segivf/segivf"
)

// StrictMode has a collection's own limits on its clients, under Qdrant's names. They hold only while it is enabled.
// A nil one is no limit, or in a change to them, no change.
type StrictMode struct {
	Enabled *bool `json:"enabled,omitzero"`

	QueryLimit   *int     `json:"max_query_limit,omitzero"`
	Timeout      *int     `json:"max_timeout,omitzero"`
	SearchBatch  *int     `json:"search_max_batchsize,omitzero"`
	EF           *int     `json:"search_max_hnsw_ef,omitzero"`
	Oversampling *float64 `json:"search_max_oversampling,omitzero"`
	AllowExact   *bool    `json:"search_allow_exact,omitzero"`

	UnindexedReads  *bool `json:"unindexed_filtering_retrieve,omitzero"`
	UnindexedWrites *bool `json:"unindexed_filtering_update,omitzero"`
	Conditions      *int  `json:"filter_max_conditions,omitzero"`
	ConditionSize   *int  `json:"condition_max_size,omitzero"`

	UpsertBatch   *int                   `json:"upsert_max_batchsize,omitzero"`
	Multivectors  map[string]VectorLimit `json:"multivector_config,omitzero"`
	Sparse        map[string]VectorLimit `json:"sparse_config,omitzero"`
	Points        *int                   `json:"max_points_count,omitzero"`
	VectorBytes   *int                   `json:"max_collection_vector_size_bytes,omitzero"`
	PayloadBytes  *int                   `json:"max_collection_payload_size_bytes,omitzero"`
	Indexes       *int                   `json:"max_payload_index_count,omitzero"`
	MemoryPercent *int                   `json:"max_resident_memory_percent,omitzero"`

	ReadRate  *int `json:"read_rate_limit,omitzero"`
	WriteRate *int `json:"write_rate_limit,omitzero"`
}

// VectorLimit limits the size of a point's multivector, or of its sparse vector.
type VectorLimit struct {
	Vectors *int `json:"max_vectors,omitzero"`
	Length  *int `json:"max_length,omitzero"`
}

// Asked is what a request asks for that changes no answer, but that strict mode can refuse.
type Asked struct {
	Timeout int  // in seconds
	Exact   bool // of a count or a facet
}

// changeStrictMode sets the limits that are given. One that is out of bounds is refused once they are enabled.
func (s *settings) changeStrictMode(change *StrictMode) error {
	if change == nil {
		return nil
	}
	s.Strict = cmp.Or(s.Strict, &StrictMode{Enabled: new(false)})
	if change.Multivectors != nil {
		s.Strict.Multivectors = nil
	}
	if change.Sparse != nil {
		s.Strict.Sparse = nil
	}
	given, err := json.Marshal(change)
	if err := cmp.Or(err, json.Unmarshal(given, s.Strict)); err != nil || !valueOf(s.Strict.Enabled) {
		return err
	}
	return s.Strict.check()
}

func (m *StrictMode) check() (err error) {
	bound := func(name string, limit *int, least, most int) {
		if limit != nil {
			err = cmp.Or(err, Within("strict_mode_config."+name, *limit, least, most))
		}
	}
	const most = math.MaxInt
	bound("max_query_limit", m.QueryLimit, 1, most)
	bound("max_timeout", m.Timeout, 1, most)
	bound("search_max_batchsize", m.SearchBatch, 0, most)
	bound("search_max_hnsw_ef", m.EF, 0, most)
	bound("filter_max_conditions", m.Conditions, 0, most)
	bound("condition_max_size", m.ConditionSize, 0, most)
	bound("upsert_max_batchsize", m.UpsertBatch, 0, most)
	bound("max_points_count", m.Points, 1, most)
	bound("max_collection_vector_size_bytes", m.VectorBytes, 0, most)
	bound("max_collection_payload_size_bytes", m.PayloadBytes, 0, most)
	bound("max_payload_index_count", m.Indexes, 0, most)
	bound("max_resident_memory_percent", m.MemoryPercent, 1, 100)
	bound("read_rate_limit", m.ReadRate, 1, most)
	bound("write_rate_limit", m.WriteRate, 1, most)
	for _, limit := range m.Multivectors {
		bound("multivector_config.?.max_vectors", limit.Vectors, 1, most)
	}
	for _, limit := range m.Sparse {
		bound("sparse_config.?.max_length", limit.Length, 1, most)
	}
	return err
}

// strictMode returns nil unless that is enabled.
func (s *settings) strictMode() *StrictMode {
	if s.Strict == nil || !valueOf(s.Strict.Enabled) {
		return nil
	}
	return s.Strict
}

func forbids(allowed *bool) bool { return allowed != nil && !*allowed }

// reached reports whether there is a limit, and no room is left under it.
func reached(value int, limit *int) bool { return limit != nil && value >= *limit }

func exceeds[T int | float64](value T, limit *T) bool { return limit != nil && value > *limit }

// strictly refuses a value above its limit.
func strictly[T int | float64](name string, value T, limit *T) error {
	if exceeds(value, limit) {
		return Invalid.Errorf("Limit exceeded %v > %v for %q, in strict mode", value, *limit, name)
	}
	return nil
}

var errExact = Invalid.Errorf("strict mode forbids exact searches and counts: set exact to false")

func (m *StrictMode) allows(a Asked) error {
	if a.Exact && forbids(m.AllowExact) {
		return errExact
	}
	return strictly("timeout", a.Timeout, m.Timeout)
}

// admitRead applies strict mode to a read that is not a search. It costs so many tokens, and one for each condition.
func (c *Call) admitRead(tokens, limit int, f Filter) error {
	m := c.settings.strictMode()
	if m == nil {
		return nil
	}
	conditions, err := c.allowFilter(f, m.UnindexedReads)
	if err := cmp.Or(m.allows(c.Asked), strictly("limit", limit, m.QueryLimit), err); err != nil {
		return err
	}
	return c.folder.reads.take("Read", tokens+conditions, m.ReadRate)
}

// compileRead compiles the filter of such a read, if strict mode admits it.
func (c *Call) compileRead(f Filter, limit int) (segivf.Filter, error) {
	filter, err := c.compile(f)
	if err != nil {
		return filter, err
	}
	return filter, c.admitRead(1, limit, f)
}

// admitIndex applies strict mode to a new payload index.
func (s *settings) admitIndex(key string) error {
	_, replaced := s.Indexes[key]
	if m := s.strictMode(); m != nil && !replaced && reached(len(s.Indexes), m.Indexes) {
		const format = "Collection already has the maximum number of payload indices (%d). " +
			"Help: Please delete an existing index before creating a new one."
		return Invalid.Errorf(format, *m.Indexes)
	}
	return nil
}
