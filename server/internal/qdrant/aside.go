package qdrant

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Aside holds the dense vectors of a request that was translated from another protocol, so that they need not become
// text. In their places its JSON has references, such as ["0"]. In a body that a client sent, those mean nothing.
type Aside [][]float32

// AppendReference takes a vector, and appends to body what stands for it.
func (a *Aside) AppendReference(body []byte, v []float32) []byte {
	*a = append(*a, v)
	return append(strconv.AppendInt(append(body, `["`...), int64(len(*a)-1), 10), `"]`...)
}

// readVector reads a reference, or else a list of numbers.
func (r *reader) readVector(d *jsontext.Decoder) (vector, error) {
	a := r.aside
	if a == nil || !bytes.HasPrefix(bytes.TrimLeft(d.UnreadBuffer(), ":, "), []byte(`["`)) {
		return readVector(d)
	}
	raw, err := d.ReadValue()
	if err != nil {
		return nil, err
	}
	r.references++
	text := string(raw[2 : len(raw)-2])
	i, err := strconv.Atoi(text)
	if err != nil || i < 0 || i >= len(a) || strconv.Itoa(i) != text {
		return nil, invalid("expected a vector: a list of numbers")
	}
	if len(a[i]) > maxSize {
		return nil, invalid("a vector has %d dimensions, but the limit is %d", len(a[i]), maxSize)
	}
	for at, x := range a[i] {
		const exponent = 0x7f800000 // all set in NaN and the infinities
		if math.Float32bits(x)&exponent == exponent {
			return nil, invalid("position %d of a vector is %v, not a finite float32", at, x)
		}
	}
	if a[i] == nil {
		return vector{}, nil
	}
	return a[i], nil
}

// decodeLifted decodes a search with its vector set aside, since package json would take as long to check the numbers
// as it takes to read them. If anything is amiss it leaves v zero and returns false, for the usual way to say what.
func (r *reader) decodeLifted(body []byte, v any) bool {
	before, rest, _ := bytes.Cut(body, []byte{'['})
	numbers, after, closed := bytes.Cut(rest, []byte{']'})
	const shortest, reference = 256, `["0"]` // a shorter list is read sooner than its body is copied
	if !closed || len(numbers) < shortest {
		return false
	}
	lifted, err := readNumbers(numbers)
	if err != nil || len(before)+len(after) > len(numbers) || bytes.Contains(after, []byte(reference)) {
		return false
	}
	r.aside = Aside{lifted}
	// The list may lie anywhere, even within a string. It was a vector only if its reference is read as one.
	if decode(slices.Concat(before, []byte(reference), after), v, r.options) == nil && r.references == 1 {
		return true
	}
	r.aside = nil
	reflect.ValueOf(v).Elem().SetZero()
	return false
}
