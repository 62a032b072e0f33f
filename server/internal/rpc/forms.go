package rpc

import (
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/qdrant/go-client/qdrant"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// wholeByHand writes a message whose JSON no rule can describe, and reports whether m is one.
func (w *writer) wholeByHand(l *layout, m protoreflect.Message) bool {
	switch v := m.Interface().(type) {
	case *pb.Value:
		w.payloadValue(v)
	case *pb.DenseVector:
		w.dense(v.GetData())
	case *pb.Vector:
		if chosen := m.WhichOneof(l.oneof); chosen != nil {
			w.fieldOf(l, m, chosen.Name())
		} else {
			w.flatVector(l, m, "data", "indices")
		}
	case *timestamppb.Timestamp:
		if !v.IsValid() {
			w.fail(invalid("a timestamp must lie between the years 1 and 9999"))
		}
		w.text(v.AsTime().Format(time.RFC3339Nano))
	case *pb.IdfParams:
		if v.GetCorpus() != nil {
			return false
		}
		w.text("global")
	case *pb.Image, *pb.InferenceObject:
		w.fail(invalid("not supported: inference from an %s", l.Name()))
	case *pb.KeywordPrefixParams:
		w.literal("true")
	case *pb.Disabled:
		w.text("Disabled")
	default:
		return false
	}
	return true
}

// membersByHand writes the members that no one field of m stands for.
func (w *writer) membersByHand(l *layout, m protoreflect.Message) {
	switch v := m.Interface().(type) {
	case *pb.SearchPoints, *pb.SearchPointGroups:
		w.literal(`"query":{"nearest":`)
		w.flatVector(l, m, "vector", "sparse_indices")
		w.end("}")
	case *pb.RecommendPoints, *pb.RecommendPointGroups:
		w.literal(`"query":{"recommend":{`)
		for _, side := range []protoreflect.Name{"positive", "negative"} {
			w.name(string(side))
			w.literal("[")
			for _, f := range []*field{l.field(side), l.field(side + "_vectors")} {
				w.elements(f, m.Get(f.FieldDescriptor).List())
			}
			w.end("]")
		}
		w.name("strategy")
		w.fieldOf(l, m, "strategy")
		w.end("}}")
	case *pb.DiscoverPoints:
		closing := "}"
		w.literal(`"query":{`)
		if v.GetTarget() != nil {
			closing = "}}"
			w.literal(`"discover":{"target":`)
			w.fieldOf(l, m, "target")
		}
		w.name("context")
		w.fieldOf(l, m, "context")
		w.end(closing)
	case *pb.CreateFieldIndexCollection:
		if v.FieldType != nil && v.GetFieldIndexParams() == nil {
			w.name("field_schema")
			w.fieldOf(l, m, "field_type")
		}
	case *pb.PayloadIndexParams, *pb.StemmingAlgorithm:
		w.name("type")
		w.text(typeOf(m.WhichOneof(l.oneof)))
	case *pb.FieldCondition:
		if v.GetRange() != nil && v.GetDatetimeRange() != nil {
			w.fail(invalid("a condition has both range and datetime_range"))
		}
	}
}

// parameter returns a field as a part of a URL's query.
func (w *writer) parameter(f *field, v protoreflect.Value) string {
	if !f.holds("ReadConsistency") {
		return string(f.Name()) + "=" + v.String() // a number or a bool
	}
	m, kind, factor := v.Message(), f.message.field("type"), f.message.field("factor")
	if m.Has(factor.FieldDescriptor) {
		return "consistency=" + m.Get(factor.FieldDescriptor).String()
	}
	return "consistency=" + w.spelling(kind, m.Get(kind.FieldDescriptor))
}

// typeOf returns the type member by which JSON tells this choice of an index or a stemmer from the others.
func typeOf(choice protoreflect.FieldDescriptor) string {
	if choice.Name() == "disabled" {
		return "none"
	}
	return strings.TrimSuffix(string(choice.Name()), "_index_params")
}

func (l *layout) field(name protoreflect.Name) *field {
	return &l.fields[l.Fields().ByName(name).Index()]
}

func (w *writer) fieldOf(l *layout, m protoreflect.Message, name protoreflect.Name) {
	f := l.field(name)
	w.field(f, m.Get(f.FieldDescriptor))
}

func (w *writer) dense(vector []float32) {
	w.next()
	w.Body = w.Vectors.AppendReference(w.Body, vector)
}

// flatVector writes a vector of the older form: a list of numbers, whose meaning the fields beside it give.
func (w *writer) flatVector(l *layout, m protoreflect.Message, numbers, indices protoreflect.Name) {
	if m.Has(l.field(indices).FieldDescriptor) {
		w.literal(`{"indices":`)
		w.fieldOf(l, m, indices)
		w.name("values")
		w.fieldOf(l, m, numbers)
		w.end("}")
		return
	}
	switch v := m.Interface().(type) {
	case interface{ GetVector() []float32 }:
		w.dense(v.GetVector())
	case oldVector:
		w.split(v.GetData(), int(v.GetVectorsCount()))
	}
}

type oldVector interface {
	GetData() []float32
	GetVectorsCount() uint32
}

// split writes a multivector of count parts, or for a count of 0 a dense vector.
func (w *writer) split(data []float32, count int) {
	switch {
	case count == 0:
		w.dense(data)
	case len(data) == 0 || len(data)%count != 0:
		w.fail(invalid("vectors_count is %d, but data has %d numbers", count, len(data)))
	default:
		w.fail(w.spend(count * messageCost))
		w.literal("[")
		for part := range slices.Chunk(data, len(data)/count) {
			if !w.reserve(0) {
				return
			}
			w.dense(part)
		}
		w.end("]")
	}
}

func (w *writer) payloadValue(v *pb.Value) {
	if !w.reserve(0) {
		return
	}
	switch kind := v.GetKind().(type) {
	case *pb.Value_StringValue:
		w.text(kind.StringValue)
	case *pb.Value_IntegerValue:
		w.integer(kind.IntegerValue)
	case *pb.Value_DoubleValue:
		w.float("a double_value", kind.DoubleValue, 64)
	case *pb.Value_BoolValue:
		w.literal(strconv.FormatBool(kind.BoolValue))
	case *pb.Value_ListValue:
		w.literal("[")
		for _, element := range kind.ListValue.GetValues() {
			w.payloadValue(element)
		}
		w.end("]")
	case *pb.Value_StructValue:
		w.literal("{")
		for name, member := range kind.StructValue.GetFields() {
			w.name(name)
			w.payloadValue(member)
		}
		w.end("}")
	default:
		w.literal("null")
	}
}
