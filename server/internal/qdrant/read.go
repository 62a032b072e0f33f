package qdrant

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type unsharded struct {
	ShardKey refused `json:"shard_key"`
}

// Retrieve asks for points by id.
type Retrieve struct {
	IDs []ID `json:"ids"`
	View
	unsharded
}

// Check reports what is missing or too large.
func (r *Retrieve) Check() error {
	if r.IDs == nil {
		return Invalid("ids is missing")
	}
	return atMost("ids", len(r.IDs), MaxPoints)
}

// Count asks how many points match. The answer is always exact.
type Count struct {
	Filter *Filter `json:"filter"`
	Exact  bool    `json:"exact"`
	unsharded
}

// Scroll asks for a page of points in id order.
type Scroll struct {
	Filter  *Filter `json:"filter"`
	Offset  *ID     `json:"offset"`
	Limit   *int    `json:"limit"`
	OrderBy refused `json:"order_by"`
	View
	unsharded
}

// Page returns the least id of the page and its size. A page is streamed, so it has no limit.
func (s *Scroll) Page() (from ID, limit int, err error) {
	if s.Offset != nil {
		from = *s.Offset
	}
	limit, err = within("limit", s.Limit, 10, 1, int(^uint(0)>>1))
	return from, limit, err
}

// searchFields are common to every kind of search.
type searchFields struct {
	Filter    *Filter  `json:"filter"`
	Limit     *int     `json:"limit"`
	Threshold *float32 `json:"score_threshold"`
	Params    struct {
		Exact  bool           `json:"exact"`
		Tuning jsontext.Value `json:",embed"`
	} `json:"params"`
	View
	unsharded
}

type queryFields struct {
	Query          *target `json:"query"`
	Using          string  `json:"using"`
	Prefetch       refused `json:"prefetch"`
	PrefetchScores ignored `json:"with_prefetch_scores"`
	LookupFrom     refused `json:"lookup_from"`
	searchFields
}

// Search is a checked search of any kind, with its defaults filled in. With neither Vector
// nor ID it lists points in id order.
type Search struct {
	Vector        Vector
	ID            ID // a stored point whose vector is the query
	Using         string
	Filter        *Filter
	Limit, Offset int
	Threshold     *float32
	Exact         bool
	View          View

	Candidates int // above zero for MMR
	Diversity  float32

	GroupBy   Path // not nil for groups, of which Limit is the number
	GroupSize int
}

// Hits returns how many hits the engine must find.
func (s *Search) Hits() int {
	if s.Candidates > 0 {
		return s.Candidates
	}
	return (s.Offset + s.Limit) * max(s.GroupSize, 1)
}

// Searcher is a request that holds one search.
type Searcher interface{ Search() (Search, error) }

func (f *searchFields) search(t *target, using string, offset *int) (Search, error) {
	t = cmp.Or(t, &target{})
	s := Search{
		Vector: t.Nearest.vector, ID: t.Nearest.id, Using: using,
		Filter: f.Filter, Threshold: f.Threshold, Exact: f.Params.Exact, View: f.View,
	}
	var err error
	if s.Limit, err = within("limit", f.Limit, 10, 1, MaxPoints); err != nil {
		return s, err
	}
	if s.Offset, err = within("offset", offset, 0, 0, MaxPoints-s.Limit); err != nil {
		return s, err
	}
	if s.Vector == nil && s.ID == "" && s.Threshold != nil {
		return s, Invalid("score_threshold needs a query")
	}
	if t.MMR == nil {
		return s, nil
	}
	if s.Diversity = *cmp.Or(t.MMR.Diversity, new(float32(0.5))); s.Diversity < 0 || s.Diversity > 1 {
		return s, outOfBounds("diversity is %v, but must be from 0 to 1", s.Diversity)
	}
	s.Candidates, err = within("candidates_limit", cmp.Or(t.MMR.Candidates, &s.Limit), 0, 1, MaxCandidates)
	return s, err
}

// Query is the body of points/query.
type Query struct {
	queryFields
	Offset *int `json:"offset"`
}

// Search checks the request.
func (q Query) Search() (Search, error) { return q.search(q.Query, q.Using, q.Offset) }

// GroupQuery is the body of points/query/groups.
type GroupQuery struct {
	queryFields
	GroupBy    Path    `json:"group_by"`
	GroupSize  *int    `json:"group_size"`
	WithLookup refused `json:"with_lookup"`
}

// Search checks the request.
func (q GroupQuery) Search() (Search, error) {
	s, err := q.search(q.Query, q.Using, nil)
	switch {
	case err != nil:
		return s, err
	case q.GroupBy == nil:
		return s, Invalid("group_by is missing")
	case s.Candidates > 0:
		return s, Unsupported("mmr within groups")
	}
	s.GroupBy = q.GroupBy
	s.GroupSize, err = within("group_size", cmp.Or(q.GroupSize, new(3)), 0, 1, MaxPoints/s.Limit)
	return s, err
}

// OldQuery is the body of points/search, which clients before 1.16 send.
type OldQuery struct {
	searchFields
	Vector namedVector `json:"vector"`
	Offset *int        `json:"offset"`
}

// Search checks the request.
func (q OldQuery) Search() (Search, error) {
	if q.Vector.Vector == nil {
		return Search{}, Invalid("vector is missing")
	}
	return q.search(&target{Nearest: example{vector: q.Vector.Vector}}, q.Vector.Name, q.Offset)
}

type namedVector struct {
	Name   string `json:"name"`
	Vector Vector `json:"vector"`
}

func (v *namedVector) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, &v.Vector)
	}
	type fields namedVector
	return json.UnmarshalDecode(d, (*fields)(v))
}

// Batch is a request that holds several searches.
type Batch[T Searcher] struct {
	Queries []T    `json:"searches"`
	OnError string `json:"on_error"`
}

// Searches checks the request.
func (b *Batch[T]) Searches() ([]Search, error) {
	if b.Queries == nil {
		return nil, Invalid("searches is missing")
	}
	if b.OnError != "" && b.OnError != "fail_batch" {
		return nil, Unsupported("on_error other than fail_batch")
	}
	if err := atMost("searches", len(b.Queries), MaxBatch); err != nil {
		return nil, err
	}
	searches, hits := make([]Search, len(b.Queries)), 0
	for i, q := range b.Queries {
		var err error
		if searches[i], err = q.Search(); err != nil {
			return nil, In(err, "search", i)
		}
		if hits += searches[i].Hits(); hits > MaxPoints {
			return nil, outOfBounds("the searches ask for more than %d hits in all", MaxPoints)
		}
	}
	return searches, nil
}

// In adds to a refusal the part of the request that caused it, counted from 0.
func In(err error, part string, i int) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return Errorf(e.Status, "%s (in %s %d)", e.Text, part, i)
	}
	return err
}

// target is the query field of a query.
type target struct {
	Nearest example `json:"nearest"`
	MMR     *struct {
		Diversity  *float32 `json:"diversity"`
		Candidates *int     `json:"candidates_limit"`
	} `json:"mmr"`
}

func (t *target) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, &t.Nearest)
	}
	err := eachMember(d, func(name string) error {
		switch name {
		case "nearest":
			return json.UnmarshalDecode(d, &t.Nearest)
		case "mmr":
			return json.UnmarshalDecode(d, &t.MMR)
		case "indices", "values":
			return Unsupported("sparse vectors")
		case "rrf", "dbsf":
			return Unsupported("fusion")
		}
		return Invalid("not supported: %.40s queries", name)
	})
	if err == nil && t.Nearest.vector == nil && t.Nearest.id == "" {
		return Invalid("nearest is missing")
	}
	return err
}

// example is a vector, or the id of a point that has one.
type example struct {
	vector Vector
	id     ID
}

func (e *example) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if kind := d.PeekKind(); kind == '"' || kind == '0' {
		return json.UnmarshalDecode(d, &e.id)
	}
	return json.UnmarshalDecode(d, &e.vector)
}
