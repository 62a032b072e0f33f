package segment

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/errs"
)

// format says how to read a section.
type format struct {
	Version int    `json:"version"`          // of its layout
	Method  string `json:"method,omitempty"` // that derived its values, where a reader must repeat it
}

// rotated is the method of codec: centre the vector, and rotate it by three rounds of Hadamard transforms.
const rotated = "centred-hadamard-3"

// formats lists every kind of section, with the formats that can be read. The first is that of
// format version 1, and the last is the one that is written.
var formats = map[string][]format{
	"deleted": {{1, ""}},
	"sums":    {{1, "xxh64-of-16384"}},

	"bloom":      {{1, "xxh64-five-bits"}},
	"ids":        {{1, ""}},
	"idEnds":     {{1, ""}},
	"fields":     {{1, ""}},
	"fieldEnds":  {{1, ""}},
	"fieldIndex": {{1, "sorted-keys"}},

	"tenants":     {{1, "sha256-of-keys"}},
	"tenantRows":  {{1, ""}},
	"tenantCells": {{1, rotated}},

	"present": {{1, ""}},
	"ends":    {{1, ""}},

	"records":      {{1, rotated}, {2, rotated}}, // by row, and by ordinal
	"rowSlots":     {{1, ""}, {2, ""}},           // likewise
	"zeros":        {{1, ""}},
	"fingerprints": {{1, "xxh64-of-values"}},
	"graph":        {{1, "two-cuts"}},
	"cells":        {{1, ""}},
	"centroids":    {{1, rotated}},
	"routes":       {{1, rotated}},
	"blocks":       {{1, rotated}},
	"tails":        {{1, rotated}},
	"slotRows":     {{1, ""}},

	"postings":  {{1, ""}},
	"irregular": {{1, "joining-marks"}},
	"values":    {{1, ""}},
	"valueEnds": {{1, ""}},
}

func newestFormat(kind string) format { return formats[kind][len(formats[kind])-1] }

// span is a run of a body's bytes: its offset from the header's start, and its length.
type span [2]int64

func (s span) of(all []byte) []byte { return all[s[0]:][:s[1]] }

type section struct {
	At span `json:"at"`
	format
	Optional bool `json:"optional,omitempty"` // a reader that doesn't know it does without
	Sum      ID   `json:"sum,omitzero"`       // of a section that is verified before it is used
}

// sections are those of a file or of one of its columns, by kind. An empty one is left out.
type sections map[string]section

// sum has a section verified on opening.
func (list sections) sum(kind string, sum ID) {
	if s, ok := list[kind]; ok {
		s.Sum = sum
		list[kind] = s
	}
}

// section adds to a list the bytes that write puts.
func (s *sealer) section(list sections, kind string, write func()) {
	s.put(padding[:-s.size&(s.align-1)])
	start := s.size
	write()
	if s.size > start {
		list[kind] = section{At: span{start, s.size - start}, format: newestFormat(kind)}
	}
}

func (s *sealer) bytes(list sections, kind string, p []byte) {
	s.section(list, kind, func() { s.put(p) })
}

// cutter takes sections out of a body. The first error sticks.
type cutter struct {
	envelope
	ctx   context.Context // for a remote body's waits
	list  sections
	dated bool // whether some section is in an older format
	err   error
}

// use moves on to a list of sections, and refuses one that it needs and cannot read.
func (c *cutter) use(list sections) {
	c.list = list
	for kind, s := range list {
		switch {
		case slices.Contains(formats[kind], s.format):
			c.dated = c.dated || s.format != newestFormat(kind)
		case s.Optional:
			delete(list, kind)
		case c.err == nil:
			c.err = newer(c.path, fmt.Sprintf("has a section %.80q of version %d and method %.80q",
				kind, s.Version, s.Method))
		}
	}
}

// refuse records damage.
func (c *cutter) refuse(format string, args ...any) {
	if c.err == nil {
		c.err = errs.Corrupt(c.path, format, args...)
	}
}

const anySize = -1

// cut returns a section as count values, which every supported platform stores little-endian.
func cut[T any](c *cutter, kind string, count int) []T {
	s, size := c.list[kind], SizeOf[T]()
	offset, length := s.At[0], s.At[1]
	fits := offset >= 0 && length >= 0 && offset%64 == 0 && length <= int64(len(c.body))-offset
	if !fits || length%size != 0 || count != anySize && length != int64(count)*size {
		c.refuse("its %s section has %d bytes at %d, which cannot be right", kind, length, offset)
	}
	if c.err != nil {
		return nil
	}
	bytes := c.copied(kind, s.At.of(c.body))
	if s.Sum != 0 && ID(xxhash.Sum64(fetch(c.ctx, c.extent, bytes))) != s.Sum {
		c.refuse("its %s section fails its checksum", kind)
		return nil
	}
	return As[T](bytes)
}

// As views aligned bytes as values with no pointers.
func As[T any](b []byte) []T {
	if int64(len(b)) < SizeOf[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), int64(len(b))/SizeOf[T]())
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), int64(len(s))*SizeOf[T]())
}

// SizeOf returns the size of a T in bytes.
func SizeOf[T any]() int64 { return int64(unsafe.Sizeof(*new(T))) }
