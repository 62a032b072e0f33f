package where

import (
	"fmt"
	"reflect"

	"github.com/segivf/segivf/fields"
)

// parameters are the values that come apart from a condition's text.
type parameters struct {
	named   map[string]any
	ordered []any
	used    int // of the ordered ones
}

func parametersOf(values []any) parameters {
	if len(values) == 1 {
		if named, ok := values[0].(map[string]any); ok {
			return parameters{named: named}
		}
	}
	return parameters{ordered: values}
}

// parameter reads ? or :name, and returns its value.
func (p *parser) parameter() any {
	at := p.advance()
	value, given := p.named[at.text[1:]]
	if at.text == "?" && p.used < len(p.ordered) {
		value, given = p.ordered[p.used], true
		p.used++
	}
	if !given {
		p.fail(at, "no value was given for %s", at.text)
	}
	plain, err := fields.Plain(value)
	if err != nil {
		p.fail(at, "%v", err)
	}
	return plain
}

// elementsOf returns the elements of a slice, or else the value alone.
func elementsOf(value any) []any {
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return []any{value}
	}
	elements := make([]any, list.Len())
	for i := range elements {
		elements[i] = list.Index(i).Interface()
	}
	return elements
}

// scalarOf refuses a value that no literal could stand for.
func (p *parser) scalarOf(at token, value any) any {
	switch encoded, err := fields.Of(value); {
	case err != nil:
		p.fail(at, "%v", err)
	case encoded.Kind == fields.Null:
		p.fail(at, noNull)
	case encoded.Kind == fields.Array, encoded.Kind == fields.Object:
		p.fail(at, "%s needs one value; only IN takes a list", at.text)
	}
	return value
}

func (p *parser) textOf(at token, value any) string {
	encoded, err := fields.Of(value)
	if err != nil || encoded.Kind != fields.String {
		p.fail(at, "%s needs a string, and got %.40s", at.text, fmt.Sprint(value))
	}
	return string(encoded.Data)
}

func (p *parser) idOf(at token, value any) string {
	encoded, err := fields.Of(value)
	if err != nil || encoded.Kind != fields.String && encoded.Kind != fields.Int && encoded.Kind != fields.Uint {
		p.fail(at, "an id is a string or an integer, and %s got %.40s", at.text, fmt.Sprint(value))
		return ""
	}
	return fmt.Sprint(encoded.Scalar())
}
