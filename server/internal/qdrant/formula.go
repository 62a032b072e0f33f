package qdrant

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// expression is a number, the name of a variable, a condition, or an object whose one name is an operation.
type expression service.Expression

// formulaLevels bounds the levels of JSON around an expression. Each prefetch and each operation takes at most two.
// The service counts exactly, and this stops the decoder early.
const formulaLevels = 2 * (service.MaxPrefetchDepth + service.MaxFormulaDepth + 3)

func (e *expression) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch kind := d.PeekKind(); {
	case d.StackDepth() > formulaLevels:
		return service.ErrFormulaDepth
	case kind == '0':
		e.Op = service.OpConstant
		return json.UnmarshalDecode(d, &e.Value)
	case kind == '"':
		e.Op = service.OpVariable
		return json.UnmarshalDecode(d, &e.Text)
	case kind != '{':
		return invalid("an expression is a number, a variable, a condition or an operation")
	}
	e.Op = service.Op(firstName(d))
	read := operands[e.Op]
	if read == nil {
		filter := new(Filter)
		e.Op, e.Condition = service.OpCondition, filter
		return json.UnmarshalDecode(d, &filter.Must)
	}
	return eachMember(d, func(name string) error {
		if name != string(e.Op) {
			return invalid("the expression %s has the further member %.40q", e.Op, name)
		}
		return read(e, d)
	})
}

// operands has the function that reads the value of each operation.
var operands = map[service.Op]func(*expression, *jsontext.Decoder) error{
	service.OpDatetime: (*expression).readText, service.OpDatetimeKey: (*expression).readText,
	service.OpSum: (*expression).readList, service.OpMult: (*expression).readList,
	service.OpNeg: (*expression).readOne, service.OpAbs: (*expression).readOne, service.OpSqrt: (*expression).readOne,
	service.OpExp: (*expression).readOne, service.OpLog10: (*expression).readOne, service.OpLn: (*expression).readOne,
	service.OpDiv: (*expression).readDiv, service.OpPow: (*expression).readPow,
	service.OpLinDecay: (*expression).readDecay, service.OpExpDecay: (*expression).readDecay,
	service.OpGaussDecay: (*expression).readDecay, service.OpGeoDistance: (*expression).readGeoDistance,
}

// take adds some operands, none of which may be missing.
func (e *expression) take(args ...*expression) error {
	if slices.Contains(args, nil) {
		return invalid("%s lacks an operand", e.Op)
	}
	for _, arg := range args {
		e.Args = append(e.Args, service.Expression(*arg))
	}
	return nil
}

func (e *expression) readText(d *jsontext.Decoder) error { return json.UnmarshalDecode(d, &e.Text) }

func (e *expression) readOne(d *jsontext.Decoder) error {
	var arg *expression
	if err := json.UnmarshalDecode(d, &arg); err != nil {
		return err
	}
	return e.take(arg)
}

func (e *expression) readList(d *jsontext.Decoder) error {
	var args []*expression
	if err := json.UnmarshalDecode(d, &args); err != nil {
		return err
	}
	return e.take(args...)
}

func (e *expression) readDiv(d *jsontext.Decoder) error {
	var div struct {
		Left   *expression `json:"left"`
		Right  *expression `json:"right"`
		ByZero *float32    `json:"by_zero_default"`
	}
	if err := json.UnmarshalDecode(d, &div); err != nil {
		return err
	}
	e.ByZero = div.ByZero
	return e.take(div.Left, div.Right)
}

func (e *expression) readPow(d *jsontext.Decoder) error {
	var pow struct {
		Base     *expression `json:"base"`
		Exponent *expression `json:"exponent"`
	}
	if err := json.UnmarshalDecode(d, &pow); err != nil {
		return err
	}
	return e.take(pow.Base, pow.Exponent)
}

func (e *expression) readDecay(d *jsontext.Decoder) error {
	var decay struct {
		X        *expression `json:"x"`
		Target   *expression `json:"target"`
		Scale    *float32    `json:"scale"`
		Midpoint *float32    `json:"midpoint"`
	}
	if err := json.UnmarshalDecode(d, &decay); err != nil {
		return err
	}
	e.Scale, e.Midpoint = decay.Scale, decay.Midpoint
	if decay.Target == nil {
		return e.take(decay.X)
	}
	return e.take(decay.X, decay.Target)
}

func (e *expression) readGeoDistance(d *jsontext.Decoder) error {
	var distance struct {
		Origin place  `json:"origin"`
		To     string `json:"to"`
	}
	if err := json.UnmarshalDecode(d, &distance); err != nil {
		return err
	}
	origin := distance.Origin
	e.Lat, e.Lon, e.Text = or(origin.Lat, 0), or(origin.Lon, 0), distance.To
	return needs("the origin's lat or lon", origin.Lat != nil && origin.Lon != nil)
}
