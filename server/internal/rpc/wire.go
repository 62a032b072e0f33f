package rpc

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/segivf/segivf/server/internal/service"
)

// wire is encoded fields. Points are written straight into it, which takes a tenth of the time of filling and
// marshalling their generated types.
type wire []byte

// The numbers of the fields that points are made of.
const (
	entryKey, entryValue = 1, 2 // of any map
	onlyField            = 1    // of Struct, ListValue, DenseVector, MultiDenseVector and NamedVectorsOutput

	pointID, pointPayload       = 1, 2 // of ScoredPoint and of RetrievedPoint
	scoredScore                 = 3
	scoredVectors, plainVectors = 6, 4
	scoredOrder, plainOrder     = 8, 6
	orderInteger, orderFloat    = 1, 2

	idNumber, idUUID = 1, 2

	nullValue, doubleValue, integerValue, stringValue, boolValue, structValue, listValue = 1, 2, 3, 4, 5, 6, 7

	unnamedVector, namedVectors                        = 1, 2
	flatVector, denseVector, sparseVector, multiVector = 1, 101, 102, 103
	sparseValues, sparseIndices                        = 1, 2
)

func (w *wire) tag(n protowire.Number, encoding protowire.Type) {
	*w = protowire.AppendTag(*w, n, encoding)
}

func (w *wire) varint(n protowire.Number, v uint64) {
	w.tag(n, protowire.VarintType)
	*w = protowire.AppendVarint(*w, v)
}

func (w *wire) float(n protowire.Number, x float32) {
	w.tag(n, protowire.Fixed32Type)
	*w = protowire.AppendFixed32(*w, math.Float32bits(x))
}

func (w *wire) double(n protowire.Number, x float64) {
	w.tag(n, protowire.Fixed64Type)
	*w = protowire.AppendFixed64(*w, math.Float64bits(x))
}

func (w *wire) text(n protowire.Number, s string) {
	w.tag(n, protowire.BytesType)
	*w = protowire.AppendString(*w, s)
}

func (w *wire) floats(n protowire.Number, list []float32) {
	w.tag(n, protowire.BytesType)
	b := slices.Grow(protowire.AppendVarint(*w, uint64(4*len(list))), 4*len(list))
	for _, x := range list {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(x))
	}
	*w = b
}

// begin starts a field that holds a message, and returns what to give end.
func (w *wire) begin(n protowire.Number) int {
	w.tag(n, protowire.BytesType)
	return w.beginUntagged()
}

func (w *wire) beginUntagged() int {
	*w = append(*w, 0) // room for most lengths
	return len(*w)
}

// end writes the length of the message that lies from start on.
func (w *wire) end(start int) {
	var room [binary.MaxVarintLen64]byte
	*w = slices.Replace(*w, start-1, start, protowire.AppendVarint(room[:0], uint64(len(*w)-start))...)
}

// point writes a ScoredPoint or a RetrievedPoint, with its length but no tag.
func (w *wire) point(p service.Point, scored, flatVectors bool) {
	defer w.end(w.beginUntagged())
	id := w.begin(pointID)
	if n, ok := p.ID.Number(); ok {
		w.varint(idNumber, n)
	} else {
		w.text(idUUID, p.ID.String())
	}
	w.end(id)
	w.payload(pointPayload, p.Payload)
	var vectors, order protowire.Number = plainVectors, plainOrder
	if scored {
		w.float(scoredScore, p.Score)
		vectors, order = scoredVectors, scoredOrder
	}
	if p.Vectors != nil {
		start := w.begin(vectors)
		w.vectors(p.Vectors, flatVectors)
		w.end(start)
	}
	switch v := p.OrderValue.(type) {
	case int64:
		defer w.end(w.begin(order))
		w.varint(orderInteger, uint64(v))
	case float64:
		defer w.end(w.begin(order))
		w.double(orderFloat, v)
	}
}

func (w *wire) payload(n protowire.Number, payload map[string]any) {
	for name, v := range payload {
		entry := w.begin(n)
		w.text(entryKey, name)
		w.payloadValue(entryValue, v)
		w.end(entry)
	}
}

func (w *wire) payloadValue(n protowire.Number, v any) {
	defer w.end(w.begin(n))
	switch v := v.(type) {
	case string:
		w.text(stringValue, v)
	case int64:
		w.varint(integerValue, uint64(v))
	case uint64: // only REST can store one that large
		w.double(doubleValue, float64(v))
	case float64:
		w.double(doubleValue, v)
	case bool:
		w.varint(boolValue, protowire.EncodeBool(v))
	case map[string]any:
		defer w.end(w.begin(structValue))
		w.payload(onlyField, v)
	case []any:
		defer w.end(w.begin(listValue))
		for _, element := range v {
			w.payloadValue(onlyField, element)
		}
	default:
		w.varint(nullValue, 0)
	}
}

// vectors writes the fields of a VectorsOutput.
func (w *wire) vectors(all service.Vectors, flat bool) {
	if v, ok := all[""]; ok && len(all) == 1 && v.Sparse == nil {
		w.vector(unnamedVector, v, flat)
		return
	}
	defer w.end(w.begin(namedVectors))
	for name, v := range all {
		entry := w.begin(onlyField)
		w.text(entryKey, name)
		w.vector(entryValue, v, flat)
		w.end(entry)
	}
}

func (w *wire) vector(n protowire.Number, v service.Vector, flat bool) {
	defer w.end(w.begin(n))
	switch {
	case v.Sparse != nil:
		defer w.end(w.begin(sparseVector))
		w.floats(sparseValues, v.Sparse.Values)
		defer w.end(w.begin(sparseIndices))
		for _, index := range v.Sparse.Indices {
			*w = protowire.AppendVarint(*w, uint64(index))
		}
	case v.Multi != nil:
		defer w.end(w.begin(multiVector))
		for _, part := range v.Multi {
			w.dense(onlyField, part)
		}
	default:
		w.dense(denseVector, v.Dense)
		if flat {
			w.floats(flatVector, v.Dense)
		}
	}
}

func (w *wire) dense(n protowire.Number, vector []float32) {
	defer w.end(w.begin(n))
	w.floats(onlyField, vector)
}
