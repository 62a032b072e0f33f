package rpc

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/segivf/segivf/server/internal/service"
)

// maxDepth limits messages within messages. Each level of a payload takes three, so the limits on payloads and
// filters are met first.
const maxDepth = 4 * service.MaxDepth

// What the parts of a message take once they are decoded, with the collector's headroom, in bytes. The text of strings
// and the elements of vectors are counted with the body.
const (
	messageCost = 400 // a message, or an entry of a map
	fieldCost   = 64  // any field, which may lie in a list that grew by copying
	varintCost  = 16  // each byte of a packed list of integers
)

// laterFields are those that clients after 1.19 may send, and that can be ignored. The server always waits for work
// on a snapshot, and the others only tune Qdrant.
var laterFields = map[protoreflect.Name][]protowire.Number{
	"CreateSnapshotRequest": {2}, "DeleteSnapshotRequest": {3}, // wait
	"CreateFullSnapshotRequest": {1}, "DeleteFullSnapshotRequest": {2},
	"CreateCollection": {21}, "UpdateCollection": {11}, // rescoring_strategy
	"HnswConfigDiff": {9, 10}, // indexing_algorithm and indexing_effort
	"SearchParams":   {7},     // max_sparse_dims
}

// survey returns the memory that a message will take, since two bytes of it can take hundreds. It refuses a field that
// it doesn't know, which may be one that changes the answer.
func survey(message []byte, d protoreflect.MessageDescriptor, depth int) (cost int, err error) {
	if depth > maxDepth {
		return 0, service.OutOfBounds.Errorf("the request is nested more than %d messages deep", maxDepth)
	}
	for cost = messageCost; len(message) > 0; cost += fieldCost {
		number, encoding, n := protowire.ConsumeTag(message)
		if n < 0 {
			return 0, invalid("a %s is malformed: %v", d.Name(), protowire.ParseError(n))
		}
		f := d.Fields().ByNumber(number)
		if f == nil && encoding == protowire.VarintType && slices.Contains(laterFields[d.Name()], number) {
			_, length := protowire.ConsumeVarint(message[n:])
			message = message[n+max(length, 0):] // Unmarshal refuses one that is cut short
			continue
		}
		if f == nil {
			return 0, invalid("not supported: field %d of %s, which Qdrant 1.19 doesn't have", number, d.Name())
		}
		packed := f.IsList() && encoding == protowire.BytesType
		if encoding != encodingOf(f.Kind()) && !packed {
			return 0, invalid("%s.%s has the wrong type", d.Name(), f.Name())
		}
		length := protowire.ConsumeFieldValue(number, encoding, message[n:])
		if length < 0 {
			return 0, invalid("%s.%s is malformed: %v", d.Name(), f.Name(), protowire.ParseError(length))
		}
		if f.Kind() == protoreflect.MessageKind {
			inner, _ := protowire.ConsumeBytes(message[n:])
			more, err := survey(inner, f.Message(), depth+1)
			if err != nil {
				return 0, err
			}
			cost += more
		} else if packed && encodingOf(f.Kind()) == protowire.VarintType {
			cost += varintCost * length
		}
		message = message[n+length:]
	}
	return cost, nil
}

// encodingOf knows the kinds that Qdrant's messages have.
func encodingOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.MessageKind, protoreflect.StringKind:
		return protowire.BytesType
	case protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}
