package service

import (
	"cmp"
	"math"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// What a facet's value takes, in bytes: for itself, and for each byte of a string.
const facetValueCost, facetByteCost = 600, 6

// Facet returns the commonest strings, integers and bools at a key, among the points that match. If the key has an
// index of one of those types, only that type counts.
func (c *Call) Facet(key Path, limit int, f Filter) (values []segivf.FacetValue, err error) {
	if key == nil {
		return nil, Invalid.Errorf("key is missing")
	}
	if err := cmp.Or(Within("limit", limit, 1, math.MaxInt), c.find()); err != nil {
		return nil, err
	}
	filter, err := c.compileRead(f, limit)
	if err := cmp.Or(err, c.spendOnWalk(key)); err != nil {
		return nil, err
	}
	index := c.settings.Indexes[key.String()]
	// The engine holds no more than twice the limit of the values that it has been told to count.
	var held, longest, spent int
	var refusal error
	only := func(value any) bool {
		if refusal != nil || !index.facets(value) {
			return false
		}
		text, _ := value.(string)
		longest = max(longest, len(text))
		if held/2 < limit {
			held++
		}
		if need := held * (facetValueCost + facetByteCost*longest); need > spent {
			refusal, spent = c.spend(need-spent), need
		}
		return refusal == nil
	}
	err = c.inTurn(func() (err error) {
		asked := segivf.Facet{Path: key.Engine(), Filter: filter, Limit: limit}
		values, err = hidden.Of(c.index).FacetAmong(c.ctx, asked, only)
		return err
	})
	return values, cmp.Or(refusal, err)
}

// facets reports whether a facet on the index's field counts a value.
func (f FieldIndex) facets(value any) bool {
	typed := f.is("keyword", "uuid", "integer", "bool")
	switch v := value.(type) {
	case string:
		return !typed || f.is("keyword") || f.is("uuid") && isUUID(v)
	case int64:
		return !typed || f.is("integer")
	case bool:
		return !typed || f.is("bool")
	}
	return false
}
