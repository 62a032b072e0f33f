package segivf

import (
	"context"

	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
)

// Candidate is a document that a query's From has brought to its Rescore. It is valid only during that call.
type Candidate struct {
	ID     string
	Fields map[string]any
	// Scores has its score in each of From, or NaN where that query did not bring it.
	Scores []float32

	passes func(Filter) (bool, error)
}

// Matches reports whether the document matches a filter.
func (c Candidate) Matches(f Filter) (bool, error) { return c.passes(f) }

// rescoring returns the step that ranks the candidates of some parts by a caller's function.
func (t *tree) rescoring(from []query.Part, limits query.Limits, rescore func(Candidate) (float32, error)) query.Node {
	v := view{ids: t.ids.remembering()}
	score := func(ctx context.Context, r reader.Reader, row reader.Hit, scores []float32) (float32, error) {
		var d Doc
		err := r.Guard(func() (err error) {
			d, err = v.docOf(r, int(row.Member), int(row.Row), parts{fields: true})
			return err
		})
		if err != nil {
			return 0, err
		}
		passes := func(f Filter) (bool, error) { return query.Passes(ctx, r, row, v.ids.filter(r, f.f)) }
		return rescore(Candidate{d.ID, d.Fields, scores, passes})
	}
	return &query.Custom{Parts: from, Limits: limits, Score: score}
}
