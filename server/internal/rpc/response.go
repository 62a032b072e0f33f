package rpc

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

// Response says how to encode the result of a REST route.
type Response struct {
	Result any
	Start  time.Time // of the call
	// FlatVectors repeats each dense vector in the field that clients before 1.16 read.
	FlatVectors bool
}

// Encode returns the method's response, and spends for it as it grows.
func (m *Method) Encode(r Response, spend service.Spend) ([]byte, error) {
	e := &encoder{spend: spend, flatVectors: r.FlatVectors}
	var result jsontext.Value
	var err error
	if hits, ok := onlyPoints(r.Result); ok { // the usual answer, which needs no JSON
		err = e.setAside(hits)
		if err == nil {
			e.points(m.response.field("result"), 0)
		}
	} else {
		points := json.JoinMarshalers(json.MarshalToFunc(e.refer), json.MarshalToFunc(e.referToOne))
		result, err = json.Marshal(r.Result, json.WithMarshalers(points))
		if err == nil {
			err = spend(parsedCost * len(result))
		}
		if err == nil {
			e.fields(m.response, result)
		}
	}
	e.double(m.response.field("time").Number(), time.Since(r.Start).Seconds())
	return e.wire, cmp.Or(e.err, err)
}

func onlyPoints(result any) (qdrant.Records, bool) {
	members, _ := result.(map[string]any)
	points, ok := members["points"].(qdrant.Records)
	return points, ok && len(members) == 1
}

const (
	// parsedCost is the memory for each byte of a result's JSON: itself, its parts, and its encoding.
	parsedCost = 12
	// pointsCost is the memory for each byte of encoded points, which are copied as their buffer grows and then once
	// more, with the collector's headroom.
	pointsCost = 5
	// usualPoints has room for ten hits with small payloads.
	usualPoints = 512
)

// encoder writes a response from the JSON of a result, in which a number stands for each list of points.
//
// A value that doesn't fit its field is left out. Only settings that are stored and echoed can have one.
type encoder struct {
	wire
	lists       []wire // the points of each list, each with its length but no tag
	flatVectors bool
	spend       service.Spend
	err         error // of taking points, without the words that package json adds
}

func (e *encoder) refer(out *jsontext.Encoder, list qdrant.Records) error {
	e.err = e.setAside(list)
	return cmp.Or(e.err, out.WriteToken(jsontext.Int(int64(len(e.lists)-1))))
}

func (e *encoder) referToOne(out *jsontext.Encoder, r *qdrant.Record) error {
	return e.refer(out, qdrant.Records{Points: func(emit func(service.Point) error) error { return emit(r.Point) }})
}

func (e *encoder) setAside(list qdrant.Records) error {
	points := make(wire, 0, usualPoints)
	if err := e.spend(usualPoints); err != nil {
		return err
	}
	err := list.Points(func(p service.Point) error {
		before := len(points)
		points.point(p, list.Scored, e.flatVectors)
		return e.spend(pointsCost * (len(points) - before))
	})
	e.lists = append(e.lists, points)
	return err
}

// points writes a list that was set aside.
func (e *encoder) points(f *field, list int) {
	rest := e.lists[list]
	e.wire = slices.Grow(e.wire, len(rest)+len(rest)/8+16)
	for len(rest) > 0 {
		_, n := protowire.ConsumeBytes(rest)
		e.tag(f.Number(), protowire.BytesType)
		e.wire, rest = append(e.wire, rest[:n]...), rest[n:]
	}
	e.lists[list] = nil
}

type members = map[string]jsontext.Value

// membersOf returns none unless v is an object.
func membersOf(v jsontext.Value) (m members) {
	if v.Kind() == '{' {
		_ = json.Unmarshal(v, &m) // it is valid
	}
	return m
}

// textOf returns "" unless v is a string.
func textOf(v jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, v)
	return string(text)
}

func (e *encoder) fields(l *layout, v jsontext.Value) {
	if e.fieldsByHand(l, v) {
		return
	}
	all, chosen := membersOf(v), false
	for i := range l.fields {
		f := &l.fields[i]
		value := all[f.rule]
		if f.rule == bare {
			value = v
		}
		if len(value) > 0 && (!f.choice || !chosen) {
			written := e.field(f, value)
			chosen = chosen || f.choice && written
		}
	}
}

// fieldsByHand writes a message whose JSON no rule can describe, and reports whether l is one.
func (e *encoder) fieldsByHand(l *layout, v jsontext.Value) bool {
	switch l.Name() {
	case "VectorsConfig":
		if membersOf(v)["size"].Kind() == '0' {
			e.field(l.field("params"), v)
		} else {
			e.field(l.field("params_map"), v)
		}
	case "PayloadIndexParams", "StemmingAlgorithm":
		kind := textOf(membersOf(v)["type"])
		for i := range l.fields {
			if typeOf(l.fields[i]) == kind {
				e.field(&l.fields[i], v)
			}
		}
	case "StopwordsSet":
		if v.Kind() != '"' {
			return false
		}
		e.text(l.field("languages").Number(), textOf(v))
	case "OptimizerStatus":
		e.varint(l.field("ok").Number(), protowire.EncodeBool(textOf(v) == "ok"))
	case "Timestamp":
		t, _ := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(textOf(v), "Z")) // as snapshots have it
		e.varint(l.field("seconds").Number(), uint64(t.Unix()))
	default:
		return false
	}
	return true
}

// field reports whether v fits the field.
func (e *encoder) field(f *field, v jsontext.Value) bool {
	switch kind := v.Kind(); {
	case f.IsMap() && f.holds("Value"):
		var payload service.Payload
		_ = json.Unmarshal(v, &payload) // it was one
		e.payload(f.Number(), payload)
	case f.IsMap():
		all := membersOf(v)
		for _, name := range slices.Sorted(maps.Keys(all)) {
			entry := e.begin(f.Number())
			e.text(entryKey, name)
			e.value(f, entryValue, all[name])
			e.end(entry)
		}
	case kind == '0' && f.holds("ScoredPoint"), kind == '0' && f.holds("RetrievedPoint"):
		list, _ := strconv.Atoi(string(v))
		e.points(f, list)
	case f.IsList():
		var list []jsontext.Value
		_ = json.Unmarshal(v, &list) // anything else is left out
		for _, element := range list {
			e.value(f, f.Number(), element)
		}
	default:
		return e.value(f, f.Number(), v)
	}
	return true
}

func (e *encoder) value(f *field, number protowire.Number, v jsontext.Value) bool {
	switch kind := f.element().Kind(); {
	case v.Kind() == 'n':
	case kind == protoreflect.MessageKind:
		if v.Kind() == 'f' && f.holds("KeywordPrefixParams") {
			return false // being there stands for true
		}
		message := e.begin(number)
		e.fields(f.message, v)
		e.end(message)
		return true
	case kind == protoreflect.BoolKind && (v.Kind() == 't' || v.Kind() == 'f'):
		e.varint(number, protowire.EncodeBool(v.Kind() == 't'))
		return true
	case kind == protoreflect.StringKind && v.Kind() == '"':
		e.text(number, textOf(v))
		return true
	case kind == protoreflect.EnumKind && v.Kind() == '"':
		return e.enum(number, f.Enum().Values(), textOf(v))
	case v.Kind() == '0':
		return e.numeric(number, kind, string(v))
	}
	return false
}

func (e *encoder) enum(number protowire.Number, values protoreflect.EnumValueDescriptors, text string) bool {
	for i := range values.Len() {
		if spell(values.Get(i)) == text {
			e.varint(number, uint64(values.Get(i).Number()))
			return true
		}
	}
	return false
}

func (e *encoder) numeric(number protowire.Number, kind protoreflect.Kind, text string) bool {
	x, _ := strconv.ParseFloat(text, 64) // JSON's numbers are among Go's
	signed, notSigned := strconv.ParseInt(text, 10, 64)
	unsigned, notUnsigned := strconv.ParseUint(text, 10, 64)
	switch {
	case kind == protoreflect.FloatKind:
		e.float(number, float32(x))
	case kind == protoreflect.DoubleKind:
		e.double(number, x)
	case kind == protoreflect.Int64Kind && notSigned == nil:
		e.varint(number, uint64(signed))
	case kind == protoreflect.Uint64Kind && notUnsigned == nil,
		kind == protoreflect.Uint32Kind && notUnsigned == nil && unsigned <= math.MaxUint32:
		e.varint(number, unsigned)
	default:
		return false
	}
	return true
}
