package qdrant

import (
	"bytes"
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// firstName returns the first name of the object that comes next in a decoder that has the whole body, as it is
// written. It is "" if the object is empty.
func firstName(d *jsontext.Decoder) string {
	_, inside, _ := bytes.Cut(d.UnreadBuffer(), []byte{'{'})
	inside, named := bytes.CutPrefix(bytes.TrimLeft(inside, " \t\r\n"), []byte{'"'})
	if !named {
		return ""
	}
	name, _, _ := bytes.Cut(inside, []byte{'"'})
	return string(name)
}

// target is the query field of a query or a prefetch: an example, or an object that names a kind of query.
type target struct{ query service.Query }

func (t *target) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	if d.PeekKind() != '{' || vectorNames[firstName(d)] {
		var e example
		err := json.UnmarshalDecode(d, &e)
		t.query = service.Nearest{To: service.Example(e)}
		return err
	}
	var forms queryForms
	err := json.UnmarshalDecode(d, &forms)
	if err == nil {
		t.query, err = forms.query()
	}
	return err
}

// vectorNames are the members of the objects that stand for vectors.
var vectorNames = map[string]bool{
	"indices": true, "values": true, "text": true, "model": true, "options": true, "image": true, "object": true,
}

// queryForms is every kind of query at once.
type queryForms struct {
	Nearest *example `json:"nearest"`
	MMR     *struct {
		Diversity  *float32 `json:"diversity"`
		Candidates *int     `json:"candidates_limit"`
	} `json:"mmr"`
	Recommend *recommend   `json:"recommend"`
	Discover  *discover    `json:"discover"`
	Context   contextPairs `json:"context"`
	Feedback  *feedback    `json:"relevance_feedback"`
	OrderBy   *OrderBy     `json:"order_by"`
	Fusion    *string      `json:"fusion"`
	RRF       *struct {
		K       *amount   `json:"k"`
		Weights []float32 `json:"weights"`
	} `json:"rrf"`
	Formula  *expression     `json:"formula"`
	Defaults service.Payload `json:"defaults"`
	Sample   *string         `json:"sample"`
}

func (f *queryForms) query() (service.Query, error) {
	kinds := countTrue(f.Nearest != nil || f.MMR != nil, f.Recommend != nil, f.Discover != nil, f.Context.given,
		f.Feedback != nil, f.OrderBy != nil, f.Fusion != nil, f.RRF != nil, f.Formula != nil || f.Defaults != nil,
		f.Sample != nil)
	switch {
	case kinds > 1:
		return nil, invalid("one query has the fields of several kinds")
	case f.Nearest != nil:
		nearest := service.Nearest{To: service.Example(*f.Nearest)}
		if m := f.MMR; m != nil {
			nearest.MMR = &service.MMR{Diversity: or(m.Diversity, service.DefaultDiversity), Candidates: m.Candidates}
		}
		return nearest, nil
	case f.Recommend != nil:
		return f.Recommend.query(), nil
	case f.Discover != nil:
		query, err := f.Discover.query()
		return query, cmp.Or(err, needs("target", f.Discover.Target != nil))
	case f.Context.given:
		return (&discover{Context: f.Context.pairs}).query()
	case f.Feedback != nil:
		return f.Feedback.query()
	case f.OrderBy != nil:
		return service.Order(*f.OrderBy), needs("the key of order_by", f.OrderBy.Key != nil)
	case f.Fusion != nil && *f.Fusion != "rrf" && *f.Fusion != "dbsf":
		return nil, invalid("fusion is %.40q, not rrf or dbsf", *f.Fusion)
	case f.Fusion != nil:
		return service.Fusion{DBSF: *f.Fusion == "dbsf"}, nil
	case f.RRF != nil:
		return service.Fusion{RankConstant: (*int)(f.RRF.K), Weights: f.RRF.Weights}, nil
	case f.Formula != nil:
		return service.Formula{Expression: service.Expression(*f.Formula), Defaults: f.Defaults}, nil
	case f.Sample != nil && *f.Sample != "random":
		return nil, invalid("sample is %.40q, not random", *f.Sample)
	case f.Sample != nil:
		return service.Sample{}, nil
	}
	return nil, invalid("the query names no kind, such as nearest, recommend, fusion or formula")
}

// example is a vector, or the id of a point that has one.
type example service.Example

func (e *example) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if kind := d.PeekKind(); kind == '"' || kind == '0' {
		return json.UnmarshalDecode(d, &e.ID)
	}
	return json.UnmarshalDecode(d, &e.Vector)
}

func examplesOf(list []example) []service.Example {
	all := make([]service.Example, len(list))
	for i, e := range list {
		all[i] = service.Example(e)
	}
	return all
}

type recommend struct {
	Positive []example `json:"positive"`
	Negative []example `json:"negative"`
	Strategy string    `json:"strategy"`
}

func (r *recommend) query() service.Query {
	return service.Recommend{Positive: examplesOf(r.Positive), Negative: examplesOf(r.Negative), Strategy: r.Strategy}
}

type pair struct {
	Positive *example `json:"positive"`
	Negative *example `json:"negative"`
}

// contextPairs are those of a context query, which is one even if they are null.
type contextPairs struct {
	pairs oneOrMore[pair]
	given bool
}

func (c *contextPairs) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	c.given = true
	return json.UnmarshalDecode(d, &c.pairs)
}

type discover struct {
	Target  *example        `json:"target"`
	Context oneOrMore[pair] `json:"context"`
}

func (d *discover) query() (service.Query, error) {
	query := service.Discover{Target: (*service.Example)(d.Target)}
	for _, p := range d.Context {
		if p.Positive == nil || p.Negative == nil {
			return nil, invalid("a pair of the context needs a positive and a negative")
		}
		translated := service.Pair{Positive: service.Example(*p.Positive), Negative: service.Example(*p.Negative)}
		query.Context = append(query.Context, translated)
	}
	return query, nil
}

type feedback struct {
	Target *example `json:"target"`
	Items  []struct {
		Example *example `json:"example"`
		Score   *float32 `json:"score"`
	} `json:"feedback"`
	Strategy struct {
		Naive struct {
			A *float32 `json:"a"`
			B *float32 `json:"b"`
			C *float32 `json:"c"`
		} `json:"naive"`
	} `json:"strategy"`
}

func (f *feedback) query() (service.Query, error) {
	naive := f.Strategy.Naive
	if f.Target == nil || naive.A == nil || naive.B == nil || naive.C == nil {
		return nil, invalid("relevance_feedback needs a target, and a naive strategy with a, b and c")
	}
	query := service.Feedback{Target: service.Example(*f.Target), A: *naive.A, B: *naive.B, C: *naive.C}
	for _, item := range f.Items {
		if item.Example == nil || item.Score == nil {
			return nil, invalid("an item of feedback needs an example and a score")
		}
		query.Examples = append(query.Examples, service.Example(*item.Example))
		query.Scores = append(query.Scores, *item.Score)
	}
	return query, nil
}
