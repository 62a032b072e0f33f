package qdrant

import (
	"cmp"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// Searcher is a request that holds one search.
type Searcher interface {
	Search() (service.Search, error)
}

// amount is a limit or an offset. One beyond the largest int means as much as that does.
type amount int

func (c *amount) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '0' {
		return json.UnmarshalDecode(d, (*int)(c))
	}
	raw, err := d.ReadValue()
	if err != nil {
		return err
	}
	n, err := strconv.Atoi(string(raw)) // which gives the nearest int for one that is out of range
	if err != nil && n != math.MaxInt {
		return invalid("%.40s is not a whole number", raw)
	}
	*c = amount(n)
	return nil
}

// stageFields are common to every kind of search, and to a prefetch.
type stageFields struct {
	Filter    *Filter  `json:"filter"`
	Limit     *amount  `json:"limit"`
	Threshold *float32 `json:"score_threshold"`
	Params    params   `json:"params"`
}

type params struct {
	Exact        bool      `json:"exact"`
	Recall       float64   `json:"recall"`
	EF           int       `json:"hnsw_ef"`
	IDF          *idf      `json:"idf"`
	Quantization rescoring `json:"quantization"`
	// Tuning takes the members that only tune Qdrant.
	Tuning jsontext.Value `json:",embed"`
}

type rescoring struct {
	Oversampling float64        `json:"oversampling"`
	Tuning       jsontext.Value `json:",embed"`
}

// idf is "global", or {"corpus": filter}.
type idf struct {
	Corpus *Filter `json:"corpus"`
}

func (i *idf) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		type fields idf
		return json.UnmarshalDecode(d, (*fields)(i))
	}
	var scope string
	if err := json.UnmarshalDecode(d, &scope); err != nil || scope == "global" {
		return err
	}
	return invalid(`idf is %.40q, not "global" or a corpus`, scope)
}

func (f *stageFields) stage(query service.Query, where source) service.Stage {
	p := &f.Params
	s := service.Stage{
		Query: query, Using: where.Using, Filter: f.Filter, Threshold: f.Threshold,
		Limit: int(or(f.Limit, service.DefaultLimit)),
		Params: service.Params{
			Exact: p.Exact, Target: service.Target{Recall: p.Recall, EF: p.EF},
			Oversampling: p.Quantization.Oversampling,
		},
	}
	if p.IDF != nil {
		s.IDF = &service.IDF{Corpus: p.IDF.Corpus}
	}
	if from := where.LookupFrom; from.Collection != "" || from.Vector != nil {
		s.LookupFrom = &service.LookupFrom{Collection: from.Collection, Vector: from.Vector}
	}
	return s
}

// source says which vectors are searched, and where those of the examples lie.
type source struct {
	Using      string `json:"using"`
	LookupFrom struct {
		Collection string  `json:"collection"`
		Vector     *string `json:"vector"`
		unsharded
	} `json:"lookup_from"`
}

// prefetch is a stage of points/query.
type prefetch struct {
	Query    target     `json:"query"`
	Prefetch prefetches `json:"prefetch"`
	source
	stageFields
}

func (p *prefetch) translated() service.Stage {
	s := p.stage(p.Query.query, p.source)
	for i := range p.Prefetch {
		s.Prefetch = append(s.Prefetch, p.Prefetch[i].translated())
	}
	return s
}

// prefetches are a list, or one bare prefetch. A bare {} is none.
type prefetches []prefetch

func (p *prefetches) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	// The service counts exactly. This stops the decoder early: a level takes at most two of JSON's.
	if d.StackDepth() > 2*(service.MaxPrefetchDepth+2) {
		return service.ErrPrefetchDepth
	}
	if d.PeekKind() == '{' && firstName(d) == "" {
		return json.UnmarshalDecode(d, new(struct{}))
	}
	return json.UnmarshalDecode(d, (*oneOrMore[prefetch])(p))
}

// oneOrMore is a list of objects, or one bare object.
type oneOrMore[T any] []T

func (l *oneOrMore[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		*l = make([]T, 1)
		return json.UnmarshalDecode(d, &(*l)[0])
	}
	return json.UnmarshalDecode(d, (*[]T)(l))
}

// page says which of the hits to show, and what of them.
type page struct {
	Offset amount `json:"offset"`
	view
	unsharded
}

func (p *page) search(stage service.Stage) service.Search {
	return service.Search{Stage: stage, Offset: int(p.Offset), View: p.View(false)}
}

// grouping is in place of a page in the requests for groups.
type grouping struct {
	GroupBy    service.Path `json:"group_by"`
	GroupSize  *amount      `json:"group_size"`
	WithLookup withLookup   `json:"with_lookup"`
	view
	unsharded
}

func (g *grouping) search(stage service.Stage) (service.Search, error) {
	s := service.Search{
		Stage: stage, View: g.View(false),
		GroupBy: g.GroupBy, GroupSize: int(or(g.GroupSize, service.DefaultGroupSize)),
	}
	if with := g.WithLookup; with != (withLookup{}) {
		s.WithLookup = &service.WithLookup{Collection: with.Collection, View: with.View(true)}
	}
	return s, needs("group_by", g.GroupBy != nil)
}

// withLookup is the name of a collection, or an object that has it.
type withLookup struct {
	Collection string `json:"collection"`
	view
}

func (w *withLookup) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, &w.Collection)
	}
	type fields withLookup
	return json.UnmarshalDecode(d, (*fields)(w))
}

// Query is the body of points/query.
type Query struct {
	prefetch
	page
	PrefetchScores ignored `json:"with_prefetch_scores"`
	// Vector is the old routes' word. Qdrant passes over it, which does no harm only beside a query.
	Vector *ignored `json:"vector"`
}

// Search translates the request.
func (q Query) Search() (service.Search, error) {
	if q.Vector != nil && q.Query.query == nil {
		return service.Search{}, invalid(`unknown field "vector": write "query"`)
	}
	return q.search(q.translated()), nil
}

// GroupQuery is the body of points/query/groups.
type GroupQuery struct {
	prefetch
	grouping
	PrefetchScores ignored `json:"with_prefetch_scores"`
}

// Search translates the request.
func (q GroupQuery) Search() (service.Search, error) { return q.search(q.translated()) }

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

// Matrix is the body of points/search/matrix/pairs and offsets.
type Matrix struct {
	Filter *Filter `json:"filter"`
	Sample *amount `json:"sample"`
	Limit  *amount `json:"limit"`
	Using  string  `json:"using"`
	unsharded
}

// Matrix translates the request.
func (m *Matrix) Matrix() service.Matrix {
	return service.Matrix{
		Using: m.Using, Filter: m.Filter,
		Sample: int(or(m.Sample, service.DefaultSample)), Limit: int(or(m.Limit, service.DefaultNeighbours)),
	}
}
