package qdrant

import (
	"bytes"
	"cmp"
	"math"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

// Filter is a filter as it was sent. A nil *Filter is no filter.
type Filter struct {
	Must      conditions `json:"must"`
	Should    conditions `json:"should"`
	MustNot   conditions `json:"must_not"`
	MinShould *struct {
		Conditions conditions `json:"conditions"`
		MinCount   *int       `json:"min_count"`
	} `json:"min_should"`
	// Where is a condition in the library's filter language, which Qdrant lacks. It must hold too.
	Where *string `json:"where"`
}

// condition is every form of condition at once. The compiler checks that it is one of them.
type condition struct {
	Filter
	test
}

type test struct {
	Key         service.Path `json:"key"`
	Match       *match       `json:"match"`
	Range       *bounds      `json:"range"`
	ValuesCount *bounds      `json:"values_count"`
	IsEmpty     *property    `json:"is_empty"`
	IsNull      *property    `json:"is_null"`
	HasID       []service.ID `json:"has_id"`
	HasVector   *string      `json:"has_vector"`
	Nested      *struct {
		Key    service.Path `json:"key"`
		Filter *Filter      `json:"filter"`
	} `json:"nested"`
	GeoBox     *geoBox     `json:"geo_bounding_box"`
	GeoRadius  *geoRadius  `json:"geo_radius"`
	GeoPolygon *geoPolygon `json:"geo_polygon"`
	Slice      *slice      `json:"slice"`
}

// UnmarshalJSONFrom refuses a condition such as {"has_id": null}, which would otherwise pass
// for an empty filter and match every point.
func (t *condition) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	type fields condition
	start := d.InputOffset()
	unread := d.UnreadBuffer() // all the rest, since Decode has the whole body
	if err := json.UnmarshalDecode(d, (*fields)(t)); err != nil || !reflect.ValueOf(t).Elem().IsZero() {
		return err
	}
	_, text, _ := bytes.Cut(unread[:d.InputOffset()-start], []byte("{"))
	if err := decode(append([]byte("{"), text...), new(Filter), d.Options()); err != nil {
		return invalid("the condition {%.100s tests nothing", text)
	}
	return nil
}

// conditions are a list of conditions, or one bare one.
type conditions []*condition

func (c *conditions) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	// The compiler counts exactly. This stops the decoder early: a level takes at most four of JSON's.
	if d.StackDepth() > formulaLevels+4*(maxFilterDepth+2) {
		return errTooDeep
	}
	if d.PeekKind() == '{' {
		*c = make(conditions, 1)
		return json.UnmarshalDecode(d, &(*c)[0])
	}
	return json.UnmarshalDecode(d, (*[]*condition)(c))
}

// property is the value of is_empty or is_null: {"key": path}, or a bool beside a key.
type property struct {
	Key     service.Path `json:"key"`
	negated bool
}

func (p *property) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		type fields property
		return json.UnmarshalDecode(d, (*fields)(p))
	}
	var holds bool
	err := json.UnmarshalDecode(d, &holds)
	p.negated = !holds
	return err
}

var errTooDeep = outOfBounds("a filter is nested more than %d deep", maxFilterDepth)

// survey reports whether f has an empty should, and whether it tests anything, at any depth.
func (f *Filter) survey() (emptyShould, tests bool) {
	emptyShould = f.Should != nil && len(f.Should) == 0
	if f.Where != nil {
		return emptyShould, true
	}
	all := slices.Concat(f.Must, f.Should, f.MustNot)
	if f.MinShould != nil {
		all = append(all, f.MinShould.Conditions...)
	}
	for _, t := range all {
		if t == nil || !reflect.ValueOf(t.test).IsZero() {
			return emptyShould, true
		}
		empty, tests := t.survey()
		if tests {
			return emptyShould, true
		}
		emptyShould = emptyShould || empty
	}
	return emptyShould, false
}

// Compile implements service.Filter.
func (f *Filter) Compile(
	columns map[string]segivf.Column, indexes service.Indexes, spend service.Spend,
) (segivf.Filter, error) {
	if f == nil {
		return segivf.Filter{}, nil
	}
	c := compiler{columns: columns, indexes: indexes, spend: spend}
	compiled := c.filter(f, nil, 0)
	return compiled, cmp.Or(c.err, compiled.Err())
}

// compiler keeps its first error, after which its results mean nothing.
type compiler struct {
	columns map[string]segivf.Column
	indexes service.Indexes
	spend   service.Spend

	err       error
	size      int
	corners   int
	splitters map[string]*splitter
}

func (c *compiler) fail(err error) segivf.Filter {
	c.err = cmp.Or(c.err, err)
	return segivf.Filter{}
}

func (c *compiler) grow(conditions int) bool {
	c.size += conditions
	if c.size > maxConditions && c.err == nil {
		c.fail(outOfBounds("a filter has more than %d conditions and words", maxConditions))
	}
	if c.err == nil {
		c.fail(c.spend(conditions * conditionCost))
	}
	return c.err == nil
}

// filter compiles f, whose keys start from the objects at within.
func (c *compiler) filter(f *Filter, within service.Path, depth int) segivf.Filter {
	if depth >= maxFilterDepth {
		return c.fail(errTooDeep)
	}
	each := func(list conditions) (compiled []segivf.Filter) {
		for i := 0; i < len(list) && c.grow(1); i++ {
			compiled = append(compiled, c.condition(list[i], within, depth))
		}
		return compiled
	}
	all := each(f.Must)
	if len(f.Should) > 0 {
		all = append(all, segivf.Or(each(f.Should)...))
	}
	if len(f.MustNot) > 0 {
		all = append(all, segivf.Not(segivf.Or(each(f.MustNot)...)))
	}
	if some := f.MinShould; some != nil {
		c.fail(needs("min_count", some.MinCount != nil))
		c.fail(service.Within("min_count", or(some.MinCount, 1), 1, math.MaxInt))
		all = append(all, segivf.AtLeast(or(some.MinCount, 1), each(some.Conditions)...))
	}
	if f.Where != nil {
		all = append(all, c.where(*f.Where))
	}
	return segivf.And(all...)
}

// whereBytes is the fewest bytes of the filter language that can hold a condition, as in "a=1 or".
const whereBytes = 6

func (c *compiler) where(text string) segivf.Filter {
	if !c.grow(len(text) / whereBytes) {
		return segivf.Filter{}
	}
	f, err := segivf.ParseFilter(text)
	if err != nil {
		return c.fail(invalid("where: %v", err))
	}
	return f
}

func (c *compiler) condition(t *condition, within service.Path, depth int) segivf.Filter {
	if t == nil {
		return c.fail(invalid("a condition is null"))
	}
	keyed := func(p *property) bool { return p != nil && p.Key != nil }
	bare := func(p *property) bool { return p != nil && p.Key == nil }
	onField := t.Match != nil || t.Range != nil || t.ValuesCount != nil || bare(t.IsEmpty) || bare(t.IsNull) ||
		t.GeoBox != nil || t.GeoRadius != nil || t.GeoPolygon != nil
	forms := countTrue(onField, keyed(t.IsEmpty), keyed(t.IsNull), t.HasID != nil, t.HasVector != nil, t.Nested != nil,
		t.Slice != nil)
	switch {
	case onField && t.Key == nil:
		return c.fail(invalid("a condition on a field needs a key"))
	case !onField && t.Key != nil:
		return c.fail(service.Violation("filter", "At least one field condition must be specified for %.100s", t.Key))
	case forms == 0:
		return c.filter(&t.Filter, within, depth+1)
	case forms > 1 || t.Must != nil || t.Should != nil || t.MustNot != nil || t.MinShould != nil || t.Where != nil:
		return c.fail(invalid("one condition has the fields of several: list them under must"))
	case within != nil && (t.HasID != nil || t.HasVector != nil || t.Slice != nil):
		return c.fail(unsupported("has_id, has_vector and slice within nested"))
	}
	switch {
	case t.Slice != nil:
		return c.slice(t.Slice)
	case t.HasID != nil:
		ids := make([]string, len(t.HasID))
		for i, id := range t.HasID {
			ids[i] = string(id)
		}
		return segivf.IDs(ids...)
	case t.HasVector != nil:
		if _, ok := c.columns[*t.HasVector]; !ok {
			return segivf.Or()
		}
		return segivf.HasVector(*t.HasVector)
	case t.Nested != nil:
		if t.Nested.Key == nil || t.Nested.Filter == nil {
			return c.fail(invalid("nested needs a key and a filter"))
		}
		list := t.Nested.Key.Elements()
		return segivf.Nested(list.Engine(), c.filter(t.Nested.Filter, slices.Concat(within, list), depth+1))
	}
	return c.field(t, within)
}

// field compiles a condition on one key. Of several tests, as in Qdrant, values_count, is_empty or is_null counts
// alone, in that order. Otherwise it is enough for one to hold.
func (c *compiler) field(t *condition, within service.Path) segivf.Filter {
	has := func(p *property, test func(path string) segivf.Filter) segivf.Filter {
		f := test(slices.Concat(t.Key, p.Key).Engine()) // only one of the keys is set
		if p.negated {
			return segivf.Not(f)
		}
		return f
	}
	path := t.Key.Engine()
	switch {
	case t.ValuesCount != nil:
		return segivf.ValueCount(path, t.ValuesCount.engine())
	case t.IsEmpty != nil:
		return has(t.IsEmpty, func(path string) segivf.Filter { return segivf.Not(segivf.Exists(path)) })
	case t.IsNull != nil:
		return has(t.IsNull, func(path string) segivf.Filter { return segivf.Eq(path, nil) })
	}
	var tests []segivf.Filter
	if t.Match != nil {
		tests = append(tests, c.match(t.Match, t.Key, within))
	}
	if t.Range != nil {
		tests = append(tests, segivf.Range(path, t.Range.engine()))
	}
	if t.GeoRadius != nil {
		tests = append(tests, c.radius(path, t.GeoRadius))
	}
	if t.GeoBox != nil {
		tests = append(tests, c.box(path, t.GeoBox))
	}
	if t.GeoPolygon != nil {
		tests = append(tests, c.polygon(path, t.GeoPolygon))
	}
	c.grow(placeConditions * countTrue(t.GeoRadius != nil, t.GeoBox != nil, t.GeoPolygon != nil))
	return segivf.Or(tests...)
}
