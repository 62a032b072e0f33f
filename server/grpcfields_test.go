package server

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/segivf/segivf/server/internal/rpc"
)

type fieldPath = []protoreflect.FieldDescriptor

// A fieldCase is one field of Qdrant's requests, and a way to it from a method's request.
type fieldCase struct {
	method *rpc.Method
	path   fieldPath
}

func (c fieldCase) name() string {
	return strings.TrimPrefix(string(c.method.Parent().FullName()), "qdrant.") + "/" + string(c.method.Name())
}

func everyMethod() (all []*rpc.Method) {
	for _, service := range slices.Sorted(maps.Keys(rpc.Methods())) {
		all = append(all, rpc.Methods()[service]...)
	}
	return all
}

func elementOf(f protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	if f.IsMap() {
		return f.MapValue()
	}
	return f
}

// everyField has the fields of each request, and those of each message within one, by its shortest way.
func everyField() (cases []fieldCase) {
	add := func(to fieldCase, d protoreflect.MessageDescriptor) {
		for i := range d.Fields().Len() {
			cases = append(cases, fieldCase{to.method, append(slices.Clone(to.path), d.Fields().Get(i))})
		}
	}
	for _, m := range everyMethod() {
		add(fieldCase{method: m}, m.Input())
	}
	seen := map[protoreflect.FullName]bool{}
	for i := 0; i < len(cases); i++ {
		last := cases[i].path[len(cases[i].path)-1]
		d := elementOf(last).Message()
		if d != nil && !seen[d.FullName()] &&
			!noEffect.MatchString(string(last.Name())) {
			seen[d.FullName()] = true
			add(cases[i], d)
		}
	}
	return cases
}

// A sampler gives a field a value, which is not a message.
type sampler func(protoreflect.FieldDescriptor) protoreflect.Value

// plausible returns the first or the second of two values that a field might well have.
func plausible(which int) sampler {
	return func(f protoreflect.FieldDescriptor) protoreflect.Value {
		texts := map[protoreflect.Name][2]string{
			"collection_name": {"c", "d"}, "collection": {"c", "d"}, "datetime": {"2024-01-01", "2025-01-01"},
			"uuid":     {strings.Repeat("1", 32), strings.Repeat("2", 32)},
			"language": {"english", "french"}, "languages": {"english", "french"},
		}[f.Name()]
		if texts[0] == "" {
			texts = [2]string{"a", "b"}
		}
		return valueOf(f, float64(which+1), texts[which])
	}
}

// valueOf returns the text, or the number in the field's type. For an enum it counts from the last value.
func valueOf(f protoreflect.FieldDescriptor, x float64, text string) protoreflect.Value {
	switch f.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOf(text)
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(x == 1)
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(max(float64(f.Enum().Values().Len())-x, 0)))
	case protoreflect.FloatKind:
		return protoreflect.ValueOf(float32(x))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(x)
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(int32(x))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(int64(x)))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(int64(x))
	}
	return protoreflect.ValueOf(uint64(int64(x)))
}

// build returns a message that has the fields along path, and otherwise little more than it needs.
// The last of them gets its value from last, or is left as it is if last is nil.
func build(d protoreflect.MessageDescriptor, path fieldPath, others, last sampler) protoreflect.Message {
	m := dynamicpb.NewMessage(d)
	for i := range d.Fields().Len() {
		f := d.Fields().Get(i)
		oneof := f.ContainingOneof()
		switch {
		case len(path) > 1 && f == path[0]:
			set(m, f, build(elementOf(f).Message(), path[1:], others, last), nil)
		case len(path) == 1 && f == path[0]:
			if last != nil {
				set(m, f, nil, last)
			}
		case len(path) > 0 && oneof != nil && (oneof == path[0].ContainingOneof() || d.Name() == "Vector"):
		case d.Name() == "DenseVector":
			set(m, f, nil, others)
		case oneof != nil && (oneof.IsSynthetic() || oneof.Fields().Get(0) != f), f.IsList(), f.IsMap():
		case f.Message() == nil || d.Name() != "FieldCondition": // whose tests exclude each other
			set(m, f, nil, others)
		}
	}
	return m
}

func set(m protoreflect.Message, f protoreflect.FieldDescriptor, inner protoreflect.Message, sample sampler) {
	var v protoreflect.Value
	switch d := elementOf(f).Message(); {
	case inner != nil:
		v = protoreflect.ValueOf(inner)
	case d != nil:
		v = protoreflect.ValueOf(build(d, nil, sample, nil))
	default:
		v = sample(elementOf(f))
	}
	switch {
	case f.IsList():
		m.Mutable(f).List().Append(v)
	case f.IsMap():
		m.Mutable(f).Map().Set(protoreflect.ValueOf("a").MapKey(), v)
	default:
		m.Set(f, v)
	}
}

func (c fieldCase) request(t testing.TB, others, last sampler) []byte {
	message, err := proto.Marshal(build(c.method.Input(), c.path, others, last).Interface())
	must(t, err)
	return message
}

// rawCodec sends bytes, and checks that a response is what its method says.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return proto.Unmarshal(data.Materialize(), v.(proto.Message))
}

// survives returns the refusal, if there is one, and then puts back the collection c if it has gone.
func (g rpcFixture) survives(method string, message []byte) string {
	_, err := g.invoke(method, message, grpc.ForceCodecV2(rawCodec{}))
	switch status.Code(err) {
	case codes.OK, codes.InvalidArgument, codes.NotFound, codes.AlreadyExists:
	default:
		g.t.Errorf("%s %q: %v", method, message, err)
	}
	if err == nil && method == "Collections/Delete" {
		g.do("PUT C", `{"vectors":{"size":2,"distance":"Dot"}}`)
	}
	return status.Convert(err).Message()
}

// noEffect matches the fields that may be dropped: they only tune a cluster, or are refused whatever they hold.
var noEffect = regexp.MustCompile(`^(ordering|deprecated_max_optimization_threads|` +
	`shard_key_selector|image|object)$`)

// TestEveryFieldIsTranslated walks the descriptors of the requests. Each field must change what the REST route
// is given, and be one that the route can decode, or else be refused by name.
func TestEveryFieldIsTranslated(t *testing.T) {
	g := withGRPC(filled(t, Options{}), nil)
	cases := everyField()
	if len(cases) < 600 {
		t.Errorf("only %d fields", len(cases))
	}
	for _, c := range cases {
		f := c.path[len(c.path)-1]
		translations := map[string]bool{}
		for _, last := range []sampler{nil, plausible(0), plausible(1)} {
			r, err := c.method.Translate(c.request(t, plausible(0), last), func(int) error { return nil })
			if err == nil {
				translations[fmt.Sprint(r.Query, r.Path, string(r.Body), r.Vectors)] = true
			} else {
				translations[err.Error()] = true
			}
		}
		// As in Qdrant, these have no effect within a batch, which has its own.
		ofBatch := len(c.path) > 1 && strings.HasSuffix(string(c.path[0].Name()), "_points") &&
			slices.Contains([]protoreflect.Name{"collection_name", "timeout", "read_consistency"}, f.Name())
		constant := f.Enum() != nil && f.Enum().Values().Len() == 1
		if len(translations) == 1 && !ofBatch && !constant && !noEffect.MatchString(string(f.Name())) {
			t.Errorf("%s drops %s", c.name(), f.FullName())
		}
		refusal := g.survives(c.name(), c.request(t, plausible(0), plausible(0)))
		undecoded := strings.Contains(refusal, "(at /") || strings.Contains(refusal, "bad JSON")
		if undecoded && !strings.HasPrefix(refusal, "not supported: ") {
			t.Errorf("%s with %s: %s", c.name(), f.FullName(), refusal)
		}
		if f.Name() == "shard_key_selector" && !strings.Contains(refusal, "shard_key_selector") {
			t.Errorf("%s with %s: %q", c.name(), f.FullName(), refusal)
		}
	}
	for _, m := range everyMethod() {
		if g.byPattern[m.Route].handler == nil {
			t.Errorf("%s has no route", m.FullName())
		}
	}
}

func FuzzGRPC(f *testing.F) {
	methods := everyMethod()
	const oneIn = 5
	for i, c := range everyField() {
		if i%oneIn == 0 {
			f.Add(uint8(slices.Index(methods, c.method)), c.request(f, plausible(0), plausible(1)))
		}
	}
	server := withGRPC(filled(f, Options{}), nil)
	f.Fuzz(func(t *testing.T, method uint8, message []byte) {
		g, m := server, methods[int(method)%len(methods)]
		g.t = t
		if m.Parent().Name() != "Snapshots" { // which would fill the disk
			g.survives(fieldCase{method: m}.name(), message)
		}
	})
}

// TestAwkwardFields keeps the messages well formed, which a fuzzer's changes to bytes seldom do.
func TestAwkwardFields(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	numbers := []float64{0, -1, 1.5, 65536, 1e38, 1e-45, 1e300, 1 << 62, math.NaN()}
	texts := []string{"", "a[", "\x00", `"`, "..", "$score", strings.Repeat("é", 300)}
	awkward := func(f protoreflect.FieldDescriptor) protoreflect.Value {
		return valueOf(f, numbers[random.IntN(len(numbers))], texts[random.IntN(len(texts))])
	}
	g := withGRPC(filled(t, Options{}), nil)
	for _, c := range everyField() {
		message := c.request(t, plausible(0), awkward)
		g.survives(c.name(), message)
		g.survives(c.name(), message[:random.IntN(len(message)+1)])
	}
}
