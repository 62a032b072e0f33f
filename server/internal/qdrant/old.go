package qdrant

// The requests that clients sent before points/query took their place.

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

type oldFields struct {
	Top *amount `json:"top"`
	stageFields
}

func (f oldFields) stage(query service.Query, where source) service.Stage {
	f.Limit = cmp.Or(f.Limit, f.Top)
	return f.stageFields.stage(query, where)
}

type oldNearest struct {
	Vector namedVector `json:"vector"`
	oldFields
}

func (n *oldNearest) translated() (service.Stage, error) {
	v := n.Vector
	nearest := service.Nearest{To: service.Example{Vector: v.Vector}}
	return n.stage(nearest, source{Using: v.Name}), needs("vector", !v.Vector.IsZero())
}

type namedVector struct {
	Name   string         `json:"name"`
	Vector service.Vector `json:"vector"`
}

func (v *namedVector) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, &v.Vector)
	}
	type fields namedVector
	return json.UnmarshalDecode(d, (*fields)(v))
}

// OldQuery is the body of points/search.
type OldQuery struct {
	oldNearest
	page
}

// Search translates the request.
func (q OldQuery) Search() (service.Search, error) {
	stage, err := q.translated()
	return q.search(stage), err
}

// OldGroupQuery is the body of points/search/groups.
type OldGroupQuery struct {
	oldNearest
	grouping
}

// Search translates the request.
func (q OldGroupQuery) Search() (service.Search, error) {
	stage, err := q.translated()
	if err != nil {
		return service.Search{}, err
	}
	return q.search(stage)
}

// Recommend is the body of points/recommend.
type Recommend struct {
	recommend
	source
	oldFields
	page
}

// Search translates the request.
func (r Recommend) Search() (service.Search, error) {
	return r.search(r.stage(r.query(), r.source)), nil
}

// RecommendGroups is the body of points/recommend/groups.
type RecommendGroups struct {
	recommend
	source
	oldFields
	grouping
}

// Search translates the request.
func (r RecommendGroups) Search() (service.Search, error) {
	return r.search(r.stage(r.query(), r.source))
}

// Discover is the body of points/discover.
type Discover struct {
	discover
	source
	oldFields
	page
}

// Search translates the request.
func (d Discover) Search() (service.Search, error) {
	query, err := d.query()
	err = cmp.Or(err, needs("target or context", d.Target != nil || len(d.Context) > 0))
	return d.search(d.stage(query, d.source)), err
}
