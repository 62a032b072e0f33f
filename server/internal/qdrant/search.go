package qdrant

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

const (
	defaultGroupSize = 3
	defaultDiversity = 0.5
)

// Searcher is a request that holds one search.
type Searcher interface {
	Search() (service.Search, error)
}

// searchFields are common to every kind of search.
type searchFields struct {
	Filter    *Filter  `json:"filter"`
	Limit     *int     `json:"limit"`
	Threshold *float32 `json:"score_threshold"`
	Params    struct {
		Exact  bool           `json:"exact"`
		Recall float64        `json:"recall"`
		EF     int            `json:"hnsw_ef"`
		Tuning jsontext.Value `json:",embed"`
	} `json:"params"`
	view
	unsharded
}

func (f *searchFields) search(t target, using string, offset int) service.Search {
	s := service.Search{
		Vector: t.Nearest.vector, ID: t.Nearest.id, Using: using, Filter: f.Filter, View: f.View(false),
		Limit: or(f.Limit, defaultLimit), Offset: offset, Threshold: f.Threshold, Exact: f.Params.Exact,
		Target: service.Target{Recall: f.Params.Recall, EF: f.Params.EF},
	}
	if m := t.MMR; m != nil {
		s.MMR = &service.MMR{Diversity: or(m.Diversity, defaultDiversity), Candidates: or(m.Candidates, s.Limit)}
	}
	return s
}

type queryFields struct {
	Query          *target `json:"query"`
	Using          string  `json:"using"`
	Prefetch       refused `json:"prefetch"`
	PrefetchScores ignored `json:"with_prefetch_scores"`
	LookupFrom     refused `json:"lookup_from"`
	searchFields
}

// Query is the body of points/query.
type Query struct {
	queryFields
	Offset int `json:"offset"`
}

// Search translates the request.
func (q Query) Search() (service.Search, error) {
	return q.search(or(q.Query, target{}), q.Using, q.Offset), nil
}

// GroupQuery is the body of points/query/groups.
type GroupQuery struct {
	queryFields
	GroupBy    service.Path `json:"group_by"`
	GroupSize  *int         `json:"group_size"`
	WithLookup refused      `json:"with_lookup"`
}

// Search translates the request.
func (q GroupQuery) Search() (service.Search, error) {
	s := q.search(or(q.Query, target{}), q.Using, 0)
	s.GroupBy, s.GroupSize = q.GroupBy, or(q.GroupSize, defaultGroupSize)
	return s, needs("group_by", q.GroupBy != nil)
}

// OldQuery is the body of points/search, which clients before 1.16 send.
type OldQuery struct {
	searchFields
	Vector namedVector `json:"vector"`
	Offset int         `json:"offset"`
}

// Search translates the request.
func (q OldQuery) Search() (service.Search, error) {
	nearest := target{Nearest: example{vector: q.Vector.Vector}}
	return q.search(nearest, q.Vector.Name, q.Offset), needs("vector", q.Vector.Vector != nil)
}

type namedVector struct {
	Name   string `json:"name"`
	Vector vector `json:"vector"`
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

// Searches translates the request.
func (b *Batch[T]) Searches() ([]service.Search, error) {
	if b.OnError != "" && b.OnError != "fail_batch" {
		return nil, unsupported("on_error other than fail_batch")
	}
	searches := make([]service.Search, len(b.Queries))
	err := service.Searches.Each(len(searches), func(i int) (err error) {
		searches[i], err = b.Queries[i].Search()
		return err
	})
	return searches, cmp.Or(needs("searches", b.Queries != nil), err)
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
			return unsupported("sparse vectors")
		case "rrf", "dbsf":
			return unsupported("fusion")
		}
		return invalid("not supported: %.40s queries", name)
	})
	if err == nil && t.Nearest.vector == nil && t.Nearest.id == "" {
		return invalid("nearest is missing")
	}
	return err
}

// example is a vector, or the id of a point that has one.
type example struct {
	vector vector
	id     service.ID
}

func (e *example) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if kind := d.PeekKind(); kind == '"' || kind == '0' {
		return json.UnmarshalDecode(d, &e.id)
	}
	return json.UnmarshalDecode(d, &e.vector)
}
