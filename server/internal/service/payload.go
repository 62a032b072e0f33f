package service

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Payload is a point's fields, or a collection's metadata: a JSON object. Integers are int64, or uint64 above
// that, and stay distinct from floats: 1 and 1.0 each read back as they were sent.
type Payload map[string]any

// What the parts of a payload take in memory, with the collector's headroom, in bytes.
const (
	valueCost   = 48  // any value, apart from a string's text
	elementCost = 100 // its place in a list that grew by copying
	objectCost  = 700 // an object, with room for a few members
	fewMembers  = 8
	memberCost  = 320 // each further member
)

// UnmarshalJSONFrom reads an object.
func (p *Payload) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return p.Read(d, func(int) error { return nil })
}

// Read reads an object, and spends for its parts as it goes. Null leaves the payload nil.
func (p *Payload) Read(d *jsontext.Decoder, spend Spend) error {
	if kind := d.PeekKind(); kind != '{' && kind != 'n' {
		return cmp.Or(d.SkipValue(), Invalid.Errorf("expected a payload: an object"))
	}
	v, err := readValue(d, 0, spend)
	*p, _ = v.(map[string]any)
	return err
}

func readValue(d *jsontext.Decoder, depth int, spend Spend) (any, error) {
	token, err := d.ReadToken()
	if err := cmp.Or(err, spend(valueCost)); err != nil {
		return nil, err
	}
	switch kind := token.Kind(); {
	case kind != '{' && kind != '[':
		return Scalar(token)
	case depth >= MaxDepth:
		return nil, OutOfBounds.Errorf("a payload is nested more than %d deep", MaxDepth)
	case kind == '[':
		list := []any{}
		for d.PeekKind() != ']' {
			v, err := readValue(d, depth+1, spend)
			if err := cmp.Or(err, spend(elementCost)); err != nil {
				return nil, err
			}
			list = append(list, v)
		}
		_, err = d.ReadToken()
		return list, err
	}
	object := map[string]any{}
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		object[name], err = readValue(d, depth+1, spend)
		if err == nil && len(object) > fewMembers {
			err = spend(memberCost)
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = d.ReadToken()
	return object, cmp.Or(err, spend(objectCost))
}

// Scalar returns a string, a number or a bool as a Payload holds it, and any other token as nil.
func Scalar(token jsontext.Token) (any, error) {
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return parseNumber(token.String())
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil
}

func parseNumber(text string) (any, error) {
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n, nil
		}
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, Invalid.Errorf("the number %.40s is out of range", text)
	}
	return x, nil
}

// MarshalJSONTo writes the payload with sorted keys. A nil one is {}.
func (p Payload) MarshalJSONTo(e *jsontext.Encoder) error {
	text, err := AppendJSON(e.AvailableBuffer(), map[string]any(p))
	if err != nil {
		return err
	}
	return e.WriteValue(text)
}

// AppendJSON writes a value of a payload, with the keys of objects sorted.
func AppendJSON(b []byte, v any) (_ []byte, err error) {
	switch v := v.(type) {
	case string:
		return jsontext.AppendQuote(b, v)
	case int64:
		return strconv.AppendInt(b, v, 10), nil
	case float64:
		return AppendFloat(b, v, 64), nil
	case bool:
		return strconv.AppendBool(b, v), nil
	case []any:
		b = append(b, '[')
		for i := 0; i < len(v) && err == nil; i++ {
			if i > 0 {
				b = append(b, ',')
			}
			b, err = AppendJSON(b, v[i])
		}
		return append(b, ']'), err
	case map[string]any:
		return appendObject(b, v)
	}
	text, err := json.Marshal(v, json.Deterministic(true))
	return append(b, text...), err
}

func appendObject(b []byte, object map[string]any) (_ []byte, err error) {
	names := make([]string, 0, fewMembers)
	for name := range object {
		names = append(names, name)
	}
	slices.Sort(names)
	b = append(b, '{')
	for i := 0; i < len(names) && err == nil; i++ {
		if i > 0 {
			b = append(b, ',')
		}
		b, err = jsontext.AppendQuote(b, names[i])
		if err == nil {
			b, err = AppendJSON(append(b, ':'), object[names[i]])
		}
	}
	return append(b, '}'), err
}

// AppendFloat writes x so that no reader of JSON takes it for an integer.
func AppendFloat(b []byte, x float64, bits int) []byte {
	start := len(b)
	b = jsontext.AppendFloat(b, x, bits)
	if number := b[start:]; bytes.IndexByte(number, '.') < 0 && bytes.IndexByte(number, 'e') < 0 {
		b = append(b, ".0"...)
	}
	return b
}

// merge puts p's members in fields, which then shares their values. A null deletes its member.
func (p Payload) merge(fields map[string]any) {
	for name, v := range p {
		if v == nil {
			delete(fields, name)
		} else {
			fields[name] = v
		}
	}
}

// weight is about the memory that a value of a payload takes, with the collector's headroom.
func weight(v any) int {
	n := valueCost
	switch v := v.(type) {
	case string:
		n += 2 * len(v)
	case map[string]any:
		n += objectCost
		for name, member := range v {
			n += valueCost + 2*len(name) + weight(member)
		}
	case []any:
		for _, element := range v {
			n += weight(element)
		}
	}
	return n
}
