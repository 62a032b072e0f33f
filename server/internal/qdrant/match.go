package qdrant

import (
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

type match struct {
	Value     *keyword  `json:"value"`
	Any       []keyword `json:"any"`
	Except    []keyword `json:"except"`
	Prefix    *string   `json:"prefix"`
	Substring *string   `json:"substring"`
	Text      *string   `json:"text"`
	TextAny   *string   `json:"text_any"`
	Phrase    *string   `json:"phrase"`
}

// keyword is a value to match: a string, a bool, or an integer, which no float equals.
type keyword struct{ value any }

func (k *keyword) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	k.value, err = readScalar(d)
	switch v := k.value.(type) {
	case int64:
		k.value = segivf.Integer(v)
	case string, bool, uint64:
	default:
		if err == nil {
			err = invalid("a value to match must be a string, an integer or a bool; use range for a float")
		}
	}
	return err
}

// readScalar gives an empty list in place of any list or object.
func readScalar(d *jsontext.Decoder) (any, error) {
	if kind := d.PeekKind(); kind == '[' || kind == '{' {
		return []any{}, d.SkipValue()
	}
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	return service.Scalar(token)
}

func values(keywords []keyword) []any {
	out := make([]any, len(keywords))
	for i, k := range keywords {
		out[i] = k.value
	}
	return out
}

func (c *compiler) match(m *match, key, within service.Path) segivf.Filter {
	path := key.Engine()
	switch {
	case countTrue(m.Value != nil, m.Any != nil, m.Except != nil, m.Prefix != nil, m.Substring != nil,
		m.Text != nil, m.TextAny != nil, m.Phrase != nil) != 1:
		return c.fail(invalid("match needs one of value, any, except, prefix, substring, text, text_any and phrase"))
	case m.Value != nil:
		return segivf.Eq(path, m.Value.value)
	case m.Any != nil:
		return segivf.In(path, values(m.Any)...)
	case m.Except != nil:
		return segivf.Except(path, values(m.Except)...)
	case m.Prefix != nil:
		return segivf.HasPrefix(path, *m.Prefix)
	case m.Substring != nil:
		return segivf.Contains(path, *m.Substring)
	}
	return c.text(m, key, within)
}

type bounds struct {
	Gt  bound `json:"gt"`
	Gte bound `json:"gte"`
	Lt  bound `json:"lt"`
	Lte bound `json:"lte"`
}

// bound is nil, a float64 or a time.Time.
type bound struct{ value any }

func (b *bound) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	v, err := readScalar(d)
	if err != nil {
		return err
	}
	switch v := v.(type) {
	case nil, float64:
		b.value = v
	case int64:
		b.value = float64(v)
	case uint64:
		b.value = float64(v)
	case string:
		b.value, err = parseTime(v)
	default:
		err = invalid("a bound must be a number or a datetime")
	}
	return err
}

func parseTime(text string) (time.Time, error) {
	iso := strings.Replace(strings.ToUpper(strings.TrimSuffix(text, " UTC")), " ", "T", 1)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07", " Z07:00", " Z0700"} {
			if t, err := time.Parse(time.DateOnly+clock+zone, iso); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, invalid("%.60q is not a datetime such as 2024-03-01T12:00:00Z", text)
}

func (b *bounds) engine() segivf.Bounds {
	if *b == (bounds{}) {
		return segivf.Bounds{Gte: -math.MaxFloat64}
	}
	return segivf.Bounds{Gt: b.Gt.edge(1), Gte: b.Gte.edge(-1), Lt: b.Lt.edge(-1), Lte: b.Lte.edge(1)}
}

// edge returns the highest value that rounds to the bound, or with a side of -1 the lowest.
// Qdrant rounds a stored integer to float64 before it compares, and its clients round the
// bound; the engine compares exactly.
func (b bound) edge(side int) any {
	x, ok := b.value.(float64)
	if !ok || math.Abs(x) < 1<<53 || x < math.MinInt64 || x > 1<<64 {
		return b.value
	}
	n, _ := big.NewFloat(x).Int(nil)
	n.Add(n, big.NewInt(int64(math.Nextafter(x, math.Inf(side))-x)/2))
	if rounded, _ := n.Float64(); rounded != x {
		n.Sub(n, big.NewInt(int64(side)))
	}
	switch {
	case n.IsInt64():
		return n.Int64()
	case n.IsUint64():
		return n.Uint64()
	}
	return x
}
