package parent

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"
	"unsafe"
)

// A Pickle is a message in the form that Python reads fastest: a tuple, in pickle's protocol 5. It holds only plain
// data, and unlike JSON it carries arrays, and strings that aren't UTF-8.
type Pickle struct{ out []byte }

// The opcodes that are used.
const (
	opProtocol, opStop                 = 0x80, '.'
	opMark, opTuple, opList, opDict    = '(', 't', 'l', 'd'
	opNone, opTrue, opFalse            = 'N', 0x88, 0x89
	opInt32, opLong, opFloat, opString = 'J', 0x8a, 'G', 0x8d
	opByteArray                        = 0x96
)

const (
	protocol  = 5
	sizeBytes = 8
	// keptPickle is the most memory that a message passes on to the next.
	keptPickle = 1 << 20
)

// Start empties the message, and gives it its kind as the first item.
func (p *Pickle) Start(kind string) *Pickle {
	if cap(p.out) > keptPickle {
		p.out = nil
	}
	p.out = append(append(p.out[:0], make([]byte, sizeBytes)...), opProtocol, protocol, opMark)
	p.String(kind)
	return p
}

func (p *Pickle) finish() []byte {
	p.out = append(p.out, opTuple, opStop)
	binary.LittleEndian.PutUint64(p.out, uint64(len(p.out)-sizeBytes))
	return p.out
}

// Tuple adds a tuple of what items adds.
func (p *Pickle) Tuple(items func()) { p.container(items, opTuple) }

// List adds a list of what items adds.
func (p *Pickle) List(items func()) { p.container(items, opList) }

// Dict adds a dict, whose keys and values items adds by turns.
func (p *Pickle) Dict(items func()) { p.container(items, opDict) }

func (p *Pickle) container(items func(), op byte) {
	p.out = append(p.out, opMark)
	items()
	p.out = append(p.out, op)
}

// Int adds an int.
func (p *Pickle) Int(n int64) {
	if n == int64(int32(n)) {
		p.out = binary.LittleEndian.AppendUint32(append(p.out, opInt32), uint32(n))
	} else {
		p.out = binary.LittleEndian.AppendUint64(append(p.out, opLong, 8), uint64(n))
	}
}

// Float adds a float.
func (p *Pickle) Float(f float64) {
	p.out = binary.BigEndian.AppendUint64(append(p.out, opFloat), math.Float64bits(f))
}

// String adds a str. A byte that isn't UTF-8 becomes a lone surrogate, as under Python's surrogateescape.
func (p *Pickle) String(s string) {
	if !utf8.ValidString(s) {
		s = escape(s)
	}
	p.out = append(binary.LittleEndian.AppendUint64(append(p.out, opString), uint64(len(s))), s...)
}

func escape(s string) string {
	var escaped []byte
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			escaped = append(escaped, 0xed, 0xb0|s[0]>>6, 0x80|s[0]&0x3f) // U+DC00 plus the byte
		} else {
			escaped = append(escaped, s[:size]...)
		}
		s = s[size:]
	}
	return string(escaped)
}

// Value adds anything that a document's fields can hold.
func (p *Pickle) Value(value any) {
	switch v := value.(type) {
	case nil:
		p.out = append(p.out, opNone)
	case bool:
		op := byte(opFalse)
		if v {
			op = opTrue
		}
		p.out = append(p.out, op)
	case int:
		p.Int(int64(v))
	case int64:
		p.Int(v)
	case uint64: // The ninth byte is the sign.
		p.out = append(binary.LittleEndian.AppendUint64(append(p.out, opLong, 9), v), 0)
	case float64:
		p.Float(v)
	case string:
		p.String(v)
	case []any:
		p.List(func() {
			for _, element := range v {
				p.Value(element)
			}
		})
	case map[string]any:
		p.Dict(func() { p.members(v) })
	default:
		p.String(fmt.Sprint(v))
	}
}

func (p *Pickle) members(m map[string]any) {
	const usualMembers = 16
	names := slices.AppendSeq(make([]string, 0, usualMembers), maps.Keys(m))
	slices.Sort(names)
	for _, name := range names {
		p.String(name)
		p.Value(m[name])
	}
}

// A Number is what an array holds. Both ends are on one machine, so they agree on its bytes.
type Number interface{ float32 | uint32 | int64 }

// Array adds a bytearray of the numbers.
func Array[N Number](p *Pickle, numbers []N) {
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), len(numbers)*int(unsafe.Sizeof(N(0))))
	p.out = append(binary.LittleEndian.AppendUint64(append(p.out, opByteArray), uint64(len(raw))), raw...)
}

// Numbers views some of a call's data, which must be aligned, as numbers.
func Numbers[N Number](data []byte) []N {
	return unsafe.Slice((*N)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(N(0))))
}
