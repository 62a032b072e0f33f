package service

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/fields/filter"
)

// Limits on a formula.
const (
	MaxExpressions  = 1_024
	MaxFormulaDepth = 32
)

// ErrFormulaDepth refuses a formula that is nested too deep.
var ErrFormulaDepth = OutOfBounds.Errorf("a formula is nested more than %d deep", MaxFormulaDepth)

// Walk visits the expression and then all its operands, at any depth, until an error.
func (e *Expression) Walk(visit func(*Expression) error) error {
	err := visit(e)
	for i := 0; i < len(e.Args) && err == nil; i++ {
		err = e.Args[i].Walk(visit)
	}
	return err
}

// term is a compiled expression.
type term func(*evaluation) float64

// evaluation is a formula at work on one point. It keeps its first error, after which values mean nothing.
type evaluation struct {
	segivf.Candidate
	err error
}

func (e *evaluation) fail(format string, args ...any) float64 {
	if e.err == nil {
		why := fmt.Sprintf(format, args...)
		e.err = Invalid.Errorf("Wrong input: the formula fails for point %s: %s", ID(e.ID), why)
	}
	return 0
}

// finite returns what an operation gave, and fails unless that is a finite number.
func (e *evaluation) finite(op Op, x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return e.fail("%s gives the non-finite number %v", op, x)
	}
	return x
}

// formulaCompiler keeps its first error, after which its terms must not be used.
type formulaCompiler struct {
	*Call
	prefetch []Stage
	defaults map[string]any // by the variables' names in one spelling

	size int
	err  error
}

func (c *formulaCompiler) fail(err error) term {
	c.err = cmp.Or(c.err, err)
	return nil
}

// formula returns the function that scores the points that some prefetches bring.
func (c *Call) formula(f Formula, prefetch []Stage) (func(segivf.Candidate) (float32, error), error) {
	compiler := formulaCompiler{Call: c, prefetch: prefetch, defaults: map[string]any{}}
	for name, value := range f.Defaults {
		v, err := parseVariable(name)
		if _, isNumber := numberOf(value); err == nil && v.key == nil && !isNumber {
			err = Invalid.Errorf("the default of %s is not a number", v)
		}
		if err != nil {
			return nil, Violation("internal.query.defaults", "%v", err)
		}
		compiler.defaults[v.String()] = value
	}
	root := compiler.compile(&f.Expression, 0)
	return func(candidate segivf.Candidate) (float32, error) {
		e := &evaluation{Candidate: candidate}
		score := root(e)
		if !(math.Abs(score) <= math.MaxFloat32) {
			e.fail("its value %v is non-finite as a float32", score)
		}
		return float32(score), e.err
	}, compiler.err
}

var functions = map[Op]func(float64) float64{
	OpNeg: func(x float64) float64 { return 0 - x },
	OpAbs: math.Abs, OpSqrt: math.Sqrt, OpExp: math.Exp, OpLog10: math.Log10, OpLn: math.Log,
}

func (c *formulaCompiler) compile(x *Expression, depth int) term {
	c.size++
	switch {
	case depth > MaxFormulaDepth:
		return c.fail(ErrFormulaDepth)
	case c.size > MaxExpressions:
		return c.fail(OutOfBounds.Errorf("a formula has more than %d expressions", MaxExpressions))
	}
	var args []term
	for i := 0; i < len(x.Args) && c.err == nil; i++ {
		args = append(args, c.compile(&x.Args[i], depth+1))
	}
	op, function := x.Op, functions[x.Op]
	switch {
	case c.err != nil:
		return nil
	case op == OpSum:
		return sumOf(args)
	case op == OpMult:
		return productOf(args)
	case op == OpDiv && len(args) == 2:
		return quotientOf(args[0], args[1], x.ByZero)
	case op == OpPow && len(args) == 2:
		return func(e *evaluation) float64 { return e.finite(op, math.Pow(args[0](e), args[1](e))) }
	case function != nil && len(args) == 1:
		return func(e *evaluation) float64 { return e.finite(op, function(args[0](e))) }
	case (op == OpLinDecay || op == OpExpDecay || op == OpGaussDecay) && len(args) > 0:
		return c.decay(x, args)
	}
	return c.leaf(x)
}

func constant(x float64) term { return func(*evaluation) float64 { return x } }

func sumOf(terms []term) term {
	return func(e *evaluation) (sum float64) {
		for _, t := range terms {
			sum += t(e)
		}
		return sum
	}
}

// productOf stops at a factor of 0, so a condition can guard a variable that some points lack. So does quotientOf.
func productOf(factors []term) term {
	return func(e *evaluation) float64 {
		product := 1.0
		for _, factor := range factors {
			x := factor(e)
			if x == 0 {
				return 0
			}
			product *= x
		}
		return product
	}
}

func quotientOf(left, right term, byZero *float32) term {
	return func(e *evaluation) float64 {
		dividend := left(e)
		if dividend == 0 {
			return 0
		}
		divisor := right(e)
		if divisor == 0 && byZero != nil {
			return float64(*byZero)
		}
		return e.finite(OpDiv, dividend/divisor)
	}
}

// decay is 1 at its target, and has its midpoint for a value at the distance of its scale.
func (c *formulaCompiler) decay(x *Expression, args []term) term {
	scale, midpoint := float64(*cmp.Or(x.Scale, new(float32(1)))), float64(*cmp.Or(x.Midpoint, new(float32(0.5))))
	op, value, target := x.Op, args[0], constant(0)
	if len(args) > 1 {
		target = args[1]
	}
	switch {
	case scale <= 0:
		return c.fail(Invalid.Errorf("Wrong input: the scale of %s is %v, but must be above 0", op, scale))
	case midpoint < 0 || midpoint > 1 || op != OpLinDecay && (midpoint == 0 || midpoint == 1):
		const format = "Wrong input: the midpoint of %s is %v, but must lie between 0 and 1"
		return c.fail(Invalid.Errorf(format, op, midpoint))
	}
	return func(e *evaluation) float64 {
		distance := math.Abs(value(e)-target(e)) / scale
		switch op {
		case OpLinDecay:
			return max(1-(1-midpoint)*distance, 0)
		case OpExpDecay:
			return math.Pow(midpoint, distance)
		}
		return math.Pow(midpoint, distance*distance)
	}
}

// leaf compiles an expression that has no operands.
func (c *formulaCompiler) leaf(x *Expression) term {
	switch x.Op {
	case OpConstant:
		return constant(float64(x.Value))
	case OpDatetime:
		seconds, ok := secondsOf(x.Text)
		if !ok {
			return c.fail(Invalid.Errorf("Wrong input: %.100q is not a datetime", x.Text))
		}
		return constant(seconds)
	case OpCondition:
		return c.condition(x.Condition)
	case OpVariable:
		v, err := parseVariable(x.Text)
		switch {
		case err != nil:
			return c.fail(err)
		case v.key == nil:
			return c.score(v)
		}
		return c.field(x.Text, "number", numberOf)
	case OpDatetimeKey:
		return c.field(x.Text, "datetime", secondsOf)
	case OpGeoDistance:
		origin := segivf.Place{Lat: x.Lat, Lon: x.Lon}
		if !onEarth(origin) {
			return c.fail(Invalid.Errorf("Wrong input: there is no place at lat %v, lon %v", x.Lat, x.Lon))
		}
		return c.field(x.Text, "geo point", func(value any) (float64, bool) {
			place, ok := placeOf(value)
			return origin.Distance(place), ok
		})
	}
	return c.fail(Invalid.Errorf("the expression %.40q is unknown, or lacks an operand", x.Op))
}

func (c *formulaCompiler) condition(f Filter) term {
	compiled, err := c.Call.compile(f)
	if err != nil {
		return c.fail(err)
	}
	return func(e *evaluation) float64 {
		matches, err := e.Matches(compiled)
		e.err = cmp.Or(e.err, err)
		if matches {
			return 1
		}
		return 0
	}
}

// score gives a point's score in a prefetch, or the default if that did not bring it.
func (c *formulaCompiler) score(v variable) term {
	absent, _ := numberOf(c.defaults[v.String()])
	if v.prefetch >= len(c.prefetch) {
		return constant(absent)
	}
	scores := c.prefetch[v.prefetch].scores()
	return func(e *evaluation) float64 {
		switch score := float64(e.Scores[v.prefetch]); {
		case math.IsNaN(score):
			return absent
		case scores:
			return score
		}
		return unscored
	}
}

// field gives the number that stands for a point's one value at a key, or for the key's default if it has none.
func (c *formulaCompiler) field(key, kind string, number func(any) (float64, bool)) term {
	path, err := ParsePath(key)
	if err != nil {
		return c.fail(err)
	}
	fallback, hasDefault := c.defaults[path.String()]
	return func(e *evaluation) float64 {
		values := path.appendValues(nil, e.Fields)
		if len(values) == 0 && hasDefault {
			values = append(values, fallback)
		}
		if len(values) != 1 {
			const format = "%.100s needs one %s in the payload or in defaults, and has %d values"
			return e.fail(format, key, kind, len(values))
		}
		x, ok := number(values[0])
		if !ok {
			return e.fail("the value of %.100s is not a %s", key, kind)
		}
		return x
	}
}

// appendValues appends what lies at p within v. A list at the end stands for its elements, and a null is no value.
func (p Path) appendValues(values []any, v any) []any {
	list, isList := v.([]any)
	switch {
	case v == nil:
		return values
	case len(p) == 0 && isList:
		return append(values, list...)
	case len(p) == 0:
		return append(values, v)
	case p[0].index == byName:
		object, _ := v.(map[string]any)
		return p[1:].appendValues(values, object[p[0].name])
	}
	for _, element := range p[0].elements(list) {
		values = p[1:].appendValues(values, element)
	}
	return values
}

// variable is a key of the payload, or else the score in a prefetch.
type variable struct {
	key      Path
	prefetch int
}

func parseVariable(name string) (v variable, err error) {
	if !strings.HasPrefix(name, "$") {
		v.key, err = ParsePath(name)
		return v, err
	}
	rest, ok := strings.CutPrefix(name, "$score")
	if ok && rest != "" {
		v.prefetch, rest, ok = cutIndex(rest)
	}
	if !ok || rest != "" || v.prefetch < 0 {
		return v, Invalid.Errorf("%.100q is not a variable: write $score, $score[1] or a key of the payload", name)
	}
	return v, nil
}

func (v variable) String() string {
	if v.key != nil {
		return v.key.String()
	}
	return "$score[" + strconv.Itoa(v.prefetch) + "]"
}

func numberOf(value any) (float64, bool) {
	switch x := value.(type) {
	case int64:
		return float64(x), true
	case uint64:
		return float64(x), true
	case float64:
		return x, true
	}
	return 0, false
}

// secondsOf returns the Unix time of a datetime.
func secondsOf(value any) (float64, bool) {
	text, _ := value.(string)
	t, ok := filter.ParseTime([]byte(text))
	return float64(t.UnixMicro()) / float64(time.Second/time.Microsecond), ok
}

func placeOf(value any) (place segivf.Place, ok bool) {
	object, _ := value.(map[string]any)
	lat, hasLat := numberOf(object["lat"])
	lon, hasLon := numberOf(object["lon"])
	place = segivf.Place{Lat: lat, Lon: lon}
	return place, hasLat && hasLon && onEarth(place)
}

func onEarth(p segivf.Place) bool { return math.Abs(p.Lat) <= 90 && math.Abs(p.Lon) <= 180 }
