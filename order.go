package segivf

import (
	"context"
	"iter"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
)

// Order sorts documents by the numbers at a path, and after those by the strings there that are times.
type Order struct {
	Path       string
	Descending bool
	// From, if it is not nil, is the number or the [time.Time] to start at. Only values of its kind then count.
	From any
}

// Sorted is a document at one of its values.
type Sorted struct {
	Doc
	// Value is a [time.Time] in UTC, a float64, or for a whole number that fits one an int64 or a uint64.
	Value any
}

// ScrollBy is Scroll in the order of a field, and of the ids within one value. A document comes once for each
// distinct value that it has, and so not at all if it has none. s.From applies only at the value o.From, so a
// later loop can go on from any Value and ID. It walks the field index, and reads only the documents that it yields.
func (v view) ScrollBy(ctx context.Context, o Order, s Scroll) iter.Seq2[Sorted, error] {
	return func(yield func(Sorted, error) bool) {
		err := v.read(ctx, func(r reader.Reader) error {
			from, err := v.ids.start(r, s.From)
			if err != nil {
				return err
			}
			order := reader.Order{Path: o.Path, Descending: o.Descending, From: o.From, FromID: from}
			cursor, err := r.Sort(ctx, order, v.ids.filter(r, s.Filter.f))
			if err != nil {
				return err
			}
			cursor.Parts = s.parts().fetched(false)
			return v.yieldDocs(ctx, r, cursor.Next, s.parts(), func(d Doc) bool {
				return yield(Sorted{d, cursor.Value}, nil)
			})
		})
		if err != nil {
			yield(Sorted{}, err)
		}
	}
}

// Facet asks for the commonest booleans, numbers and strings at a path, among the documents that match a filter.
type Facet struct {
	Path   string
	Filter Filter
	Limit  int // at least 1
}

// FacetValue is a value, and the number of documents that have it. A whole number is as in [Sorted].
type FacetValue struct {
	Value any
	Count int
}

// Facet returns exact counts, the greatest first, and equal ones in the order of their values.
func (v view) Facet(ctx context.Context, f Facet) ([]FacetValue, error) { return v.facet(ctx, f, nil) }

func (v view) facet(ctx context.Context, f Facet, counts func(value any) bool) (values []FacetValue, err error) {
	if f.Limit < 1 {
		return nil, errs.Invalid("Limit is %d, and must be at least 1", f.Limit)
	}
	err = v.read(ctx, func(r reader.Reader) error {
		tallies, err := r.Facet(ctx, f.Path, v.ids.filter(r, f.Filter.f), f.Limit, counts)
		if err != nil {
			return err
		}
		for _, t := range tallies {
			values = append(values, FacetValue{filter.ValueOf(t.Key), t.Rows})
		}
		return nil
	})
	return values, err
}
