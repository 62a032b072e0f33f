package segivf

import (
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/fields/where"
	"github.com/segivf/segivf/internal/errs"
)

// Filter is a condition on documents. It is immutable, and safe to share and reuse. The zero Filter is no filter.
//
// A path names values in a document's fields: lang, author.name, tags[0], tags[] or headers."content.type". A dot
// steps into arrays, and a condition holds if any value that the path reaches, or any element of one, meets it.
// After "$." a path is strict: only brackets step into arrays, and an array at its end is opened by one level.
//
// Numbers compare by exact value, whatever their types. Strings compare by their bytes. A [time.Time] compares, as
// an instant, with the strings that are times. Values of different types are never equal or in order.
// A value of another type, such as a []byte or a Marshaler, stands for what [Doc.Fields] would store for it.
//
// A filter built from a bad path or value carries an error, which any call that is given the filter returns.
type Filter struct{ f filter.Filter }

// IsZero reports whether f is the zero Filter.
func (f Filter) IsZero() bool { return f.f.IsZero() }

// Err returns what was wrong with the arguments that f was built from, or nil. It wraps [ErrInvalid].
func (f Filter) Err() error {
	if err := f.f.Err(); err != nil {
		return errs.Invalid("%w", err)
	}
	return nil
}

// ParseFilter reads a condition that is written as in SQL, such as
//
//	lang IN ('en', 'de') AND year >= 2020 AND NOT (title LIKE 'Draft%' OR author.name IS NULL)
//
// A document's own id is id(), as in id() IN (7, 'a').
// An error wraps [ErrInvalid] and gives the position of the fault. Empty text is an error.
func ParseFilter(text string) (Filter, error) { return BindFilter(text) }

// BindFilter is ParseFilter with parameters, whose values are never read as syntax:
//
//	BindFilter("author = ? AND year IN ?", name, []int{2020, 2021})
//	BindFilter("author = :name", map[string]any{"name": name})
//
// Each ? takes the next value, and each :name a member of the only value, a map. After IN, a slice stands for its
// elements. A string stays a string, even if it looks like a time.
func BindFilter(text string, values ...any) (Filter, error) {
	f := Filter{where.Parse(text, values...)}
	return f, f.Err()
}

// Eq matches documents with a value at path that equals value: nil, a bool, a number, a string or a [time.Time].
func Eq(path string, value any) Filter { return Filter{filter.Eq(path, value)} }

// In matches documents with a value at path that equals one of values. A slice among them stands for its elements.
func In(path string, values ...any) Filter { return Filter{filter.In(path, values...)} }

// Except matches documents with a value at path that is neither null nor one of values, which are as for [In].
// Unlike Not(In(...)), it needs the field, and one element outside the list is enough.
func Except(path string, values ...any) Filter { return Filter{filter.Except(path, values...)} }

// Integer returns a value for [Eq], [In] and [Except] that equals only a number stored as an integer: 1, but not 1.0.
func Integer(i int64) any { return filter.Integer(i) }

// Bounds are the limits of a range: all numbers, all times or all strings. A nil limit is absent, and one is needed.
type Bounds struct{ Gt, Gte, Lt, Lte any }

// Range matches documents where one value at path meets all the bounds. In an [And] of two comparisons, by
// contrast, each may be met by a different element of an array.
func Range(path string, b Bounds) Filter { return Filter{filter.Range(path, filter.Bounds(b))} }

// Gt matches documents with a value at path above bound: a number, a [time.Time] or a string.
func Gt(path string, bound any) Filter { return Range(path, Bounds{Gt: bound}) }

// Gte matches documents with a value at path at or above bound.
func Gte(path string, bound any) Filter { return Range(path, Bounds{Gte: bound}) }

// Lt matches documents with a value at path below bound.
func Lt(path string, bound any) Filter { return Range(path, Bounds{Lt: bound}) }

// Lte matches documents with a value at path at or below bound.
func Lte(path string, bound any) Filter { return Range(path, Bounds{Lte: bound}) }

// Exists matches documents with a value at path that is neither null nor an empty array.
func Exists(path string) Filter { return Filter{filter.Exists(path)} }

// IsNull matches documents where a value at path is present and is itself null.
func IsNull(path string) Filter { return Filter{filter.IsNull(path)} }

// ValueCount matches documents where the count of a value at path meets the bounds. An array counts as its length,
// a null or missing value as 0, and any other as 1.
func ValueCount(path string, b Bounds) Filter {
	return Filter{filter.ValueCount(path, filter.Bounds(b))}
}

// HasPrefix matches documents with a string at path that starts with prefix. Case matters.
func HasPrefix(path, prefix string) Filter { return Filter{filter.HasPrefix(path, prefix)} }

// Contains matches documents with a string at path that contains part. Case matters.
func Contains(path, part string) Filter { return Filter{filter.Contains(path, part)} }

// HasPhrase matches documents with a string at path that has the words of phrase one after another, in any case.
// A word is a run of Unicode's alphabetic characters, vowel signs among them, and numbers.
// For words in any order, combine one HasPhrase for each. A phrase with no words matches nothing.
func HasPhrase(path, phrase string) Filter { return Filter{filter.HasPhrase(path, phrase)} }

// MatchText matches documents with a string at path that passes test, which must be safe for concurrent use and
// depend only on its argument. Matches are cached by name, so tests that differ must have different names.
func MatchText(path, name string, test func(text string) bool) Filter {
	return Filter{filter.MatchText(path, name, test)}
}

// Nested matches documents where one object at path matches all of f, whose paths start from that object.
// A strict path that ends in [] reaches only the objects that lie directly in that array.
func Nested(path string, f Filter) Filter { return Filter{filter.Nested(path, f.f)} }

// IDs matches the documents with these ids. Of none, it matches nothing.
func IDs(ids ...string) Filter { return Filter{filter.IDs(ids...)} }

// MatchID matches documents whose id passes test, which has the rules of [MatchText]'s. It reads every id in question.
func MatchID(name string, test func(id string) bool) Filter {
	return Filter{filter.MatchID(name, test)}
}

// HasVector matches documents that have a vector in the column.
func HasVector(column string) Filter { return Filter{filter.HasVector(column)} }

// And matches documents that match all of filters. Of none, it matches every document, but is not the zero Filter.
func And(filters ...Filter) Filter { return AtLeast(len(filters), filters...) }

// Or matches documents that match any of filters. Of none, it matches nothing.
func Or(filters ...Filter) Filter { return AtLeast(1, filters...) }

// AtLeast matches documents that match count or more of filters. The zero Filter among them matches every document.
func AtLeast(count int, filters ...Filter) Filter {
	inner := make([]filter.Filter, len(filters))
	for i, f := range filters {
		inner[i] = f.f
	}
	return Filter{filter.AtLeast(count, inner...)}
}

// Not matches exactly the documents that f doesn't, including those that lack f's fields.
func Not(f Filter) Filter { return Filter{filter.Not(f.f)} }

// Place is a point on the Earth, in degrees. In a document's fields it is an object with the numbers lat and lon,
// which is also how a Place is stored.
type Place struct {
	Lat float64 `json:"lat"`
	Lon float64 `json:"lon"`
}

// Distance returns the metres to another place, along a sphere of the Earth's mean radius.
func (p Place) Distance(to Place) float64 { return filter.Place(p).Distance(filter.Place(to)) }

// InRadius matches documents with a place at path whose [Place.Distance] from centre is less than metres.
func InRadius(path string, centre Place, metres float64) Filter {
	return Filter{filter.InRadius(path, filter.Place(centre), metres)}
}

// InBox matches documents with a place at path that lies between two corners, and not on an edge.
// If southWest has the greater longitude, the box crosses the antimeridian.
func InBox(path string, southWest, northEast Place) Filter {
	return Filter{filter.InBox(path, filter.Place(southWest), filter.Place(northEast))}
}

// InPolygon matches documents with a place at path that lies inside the outline, in no hole, and on no edge.
// Edges are straight in latitude and longitude, and the last corner joins the first.
// To cross the antimeridian, go on past 180: from 170 to 190, say.
func InPolygon(path string, outline []Place, holes ...[]Place) Filter {
	rings := make([][]filter.Place, 1+len(holes))
	for i, ring := range append([][]Place{outline}, holes...) {
		for _, corner := range ring {
			rings[i] = append(rings[i], filter.Place(corner))
		}
	}
	return Filter{filter.InPolygon(path, rings[0], rings[1:]...)}
}
