package qdrant

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// Aside holds the dense vectors of a request that was translated from another protocol, so that they need not become
// text. In their places its JSON has references, such as ["0"]. A body that a client sent has no Aside.
type Aside [][]float32

// AppendReference takes a vector, and appends to body what stands for it.
func (a *Aside) AppendReference(body []byte, v []float32) []byte {
	*a = append(*a, v)
	return append(strconv.AppendInt(append(body, `["`...), int64(len(*a)-1), 10), `"]`...)
}

// readVector reads a reference, or else a list of numbers.
func (a Aside) readVector(d *jsontext.Decoder) (vector, error) {
	if a == nil || d.PeekKind() != '[' || !bytes.HasPrefix(bytes.TrimLeft(d.UnreadBuffer(), ":,"), []byte(`["`)) {
		return readVector(d)
	}
	raw, err := d.ReadValue()
	if err != nil {
		return nil, err
	}
	i, err := strconv.Atoi(string(raw[2 : len(raw)-2]))
	if err != nil || i < 0 || i >= len(a) {
		return nil, invalid("expected a vector: a list of numbers")
	}
	if len(a[i]) > maxSize {
		return nil, invalid("a vector has %d dimensions, but the limit is %d", len(a[i]), maxSize)
	}
	for at, x := range a[i] {
		if !(math.Abs(float64(x)) <= math.MaxFloat32) {
			return nil, invalid("position %d of a vector is %v, not a finite float32", at, x)
		}
	}
	if a[i] == nil {
		return vector{}, nil
	}
	return a[i], nil
}

// AnyVectors are a point's vectors, as a request or a response has them.
type AnyVectors = named[service.Vector]
