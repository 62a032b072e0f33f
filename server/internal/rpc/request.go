package rpc

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

var invalid = service.Invalid.Errorf

// Request is a call, as its method's REST route takes it.
type Request struct {
	Path    []string // the values of the route's wildcards, in order
	Query   string   // of the URL
	Body    []byte
	Vectors qdrant.Aside // those that Body refers to
}

// Translate reads the method's request, and keeps no part of message. It spends for all that it makes. Every error
// is a *service.Error, or one of spend's.
func (m *Method) Translate(message []byte, spend service.Spend) (*Request, error) {
	cost, err := survey(message, m.Input(), 0)
	if err != nil {
		return nil, err
	}
	if err := spend(cost); err != nil {
		return nil, err
	}
	request := m.request.New()
	if err := proto.Unmarshal(message, request.Interface()); err != nil {
		return nil, invalid("a %s is malformed: %v", m.Input().Name(), err)
	}
	w := &writer{spend: spend}
	w.Body = make([]byte, 0, usualBody)
	for i := range m.input.fields {
		switch f := &m.input.fields[i]; {
		case f.rule == inPath:
			w.Path = append(w.Path, request.Get(f.FieldDescriptor).String())
		case f.rule == inQuery && request.Has(f.FieldDescriptor):
			w.Query += "&" + w.parameter(f, request.Get(f.FieldDescriptor))
		}
	}
	w.Query = strings.TrimPrefix(w.Query, "&")
	w.message(m.input, request)
	return &w.Request, w.err
}

const (
	// usualBody has room for the JSON of a plain query.
	usualBody = 256
	// textCost is the memory for each byte of the JSON: itself and its strings, and as much again for the collector.
	textCost = 4
	// longestEscape is how many bytes of JSON a control character takes.
	longestEscape = len(`\u0000`)
)

// writer makes the JSON of a request. It keeps its first error, after which it writes little.
type writer struct {
	Request
	spend service.Spend
	paid  int // the length of Body that has been spent for
	err   error
}

func (w *writer) fail(err error) { w.err = cmp.Or(w.err, err) }

// reserve spends for what has been written, and for so many bytes more. It reports whether to go on.
func (w *writer) reserve(more int) bool {
	if length := len(w.Body) + more; length > w.paid && w.err == nil {
		w.err = w.spend(textCost * (length - w.paid))
		w.paid = length
		if w.err == nil && length > cap(w.Body)/8*7 {
			w.Body = slices.Grow(w.Body, max(more, len(w.Body))) // append would leave more garbage
		}
	}
	return w.err == nil
}

// next starts a value or a member.
func (w *writer) next() {
	if n := len(w.Body); n > 0 && strings.IndexByte("[{:", w.Body[n-1]) < 0 {
		w.Body = append(w.Body, ',')
	}
}

func (w *writer) literal(text string) {
	w.next()
	w.Body = append(w.Body, text...)
}

func (w *writer) end(brackets string) { w.Body = append(w.Body, brackets...) }

func (w *writer) text(s string) {
	length := len(s)
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' }) {
		length *= longestEscape
	}
	if w.reserve(length) {
		w.next()
		w.Body, _ = jsontext.AppendQuote(w.Body, s) // a message's strings are valid UTF-8
	}
}

func (w *writer) name(s string) {
	w.text(s)
	w.Body = append(w.Body, ':')
}

func (w *writer) float(of protoreflect.Name, x float64, bits int) {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		w.fail(invalid("%s is %v, not a finite number", of, x))
		return
	}
	w.next()
	w.Body = service.AppendFloat(w.Body, x, bits)
}

func (w *writer) integer(n int64) {
	w.next()
	w.Body = strconv.AppendInt(w.Body, n, 10)
}

func (w *writer) message(l *layout, m protoreflect.Message) {
	if !w.reserve(0) || w.wholeByHand(l, m) {
		return
	}
	chosen := l.chosen(m)
	for i := range l.fields {
		if f := &l.fields[i]; f.rule == bare && f.isIn(m, chosen) {
			w.field(f, m.Get(f.FieldDescriptor))
			return
		}
	}
	w.literal("{")
	w.members(l, m)
	w.end("}")
}

// chosen returns the field that is set in m's oneof, or nil.
func (l *layout) chosen(m protoreflect.Message) protoreflect.FieldDescriptor {
	if l.oneof == nil {
		return nil
	}
	return m.WhichOneof(l.oneof)
}

func (f *field) isIn(m protoreflect.Message, chosen protoreflect.FieldDescriptor) bool {
	if f.choice {
		return f.FieldDescriptor == chosen
	}
	return !f.optional || m.Has(f.FieldDescriptor)
}

func (w *writer) members(l *layout, m protoreflect.Message) {
	chosen := l.chosen(m)
	if l.oneof != nil && chosen == nil {
		w.fail(invalid("a %s is empty: it needs one of its fields", l.Name()))
		return
	}
	w.membersByHand(l, m)
	for i := range l.fields {
		f := &l.fields[i]
		elsewhere := f.rule == byHand || f.rule == inPath || f.rule == inQuery
		if elsewhere || f.rule == unused || !f.isIn(m, chosen) {
			continue
		}
		switch value := m.Get(f.FieldDescriptor); f.rule {
		case sharded:
			w.fail(invalid("not supported: %s", f.Name()))
		case inline:
			w.members(f.message, value.Message())
		default:
			if f.Kind() != protoreflect.EnumKind || w.spelling(f, value) != "" {
				w.name(f.rule)
				w.field(f, value)
			}
		}
	}
}

func (w *writer) field(f *field, v protoreflect.Value) {
	switch {
	case f.IsList():
		w.literal("[")
		w.elements(f, v.List())
		w.end("]")
	case f.IsMap():
		w.literal("{")
		v.Map().Range(func(key protoreflect.MapKey, v protoreflect.Value) bool {
			w.name(key.String())
			w.value(f, v)
			return w.err == nil
		})
		w.end("}")
	default:
		w.value(f, v)
	}
}

func (w *writer) elements(f *field, list protoreflect.List) {
	for i := 0; i < list.Len() && w.reserve(0); i++ {
		w.value(f, list.Get(i))
	}
}

func (w *writer) value(f *field, v protoreflect.Value) {
	switch f.element().Kind() {
	case protoreflect.MessageKind:
		w.message(f.message, v.Message())
	case protoreflect.StringKind:
		w.text(v.String())
	case protoreflect.EnumKind:
		w.text(w.spelling(f, v))
	case protoreflect.BoolKind:
		w.literal(strconv.FormatBool(v.Bool()))
	case protoreflect.FloatKind:
		w.float(f.Name(), v.Float(), 32)
	case protoreflect.DoubleKind:
		w.float(f.Name(), v.Float(), 64)
	case protoreflect.Int64Kind:
		w.integer(v.Int())
	default:
		w.next()
		w.Body = strconv.AppendUint(w.Body, v.Uint(), 10)
	}
}

func (w *writer) spelling(f *field, v protoreflect.Value) string {
	known := f.Enum().Values().ByNumber(v.Enum())
	if known == nil {
		w.fail(invalid("not supported: the value %d of %s, which Qdrant 1.19 doesn't have", v.Enum(), f.Name()))
		return ""
	}
	return spell(known)
}
