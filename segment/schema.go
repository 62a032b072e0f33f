package segment

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
)

// Schema is what all the segments of an index have in common.
type Schema struct {
	Index  ID
	Layout Layout
	Roles
	Columns  []SchemaColumn // by name
	Settings string         // the server's

	unwritable             error
	unknown, unknownLayout unknownKeys
}

// Roles are the paths of the fields that mean something to the index itself. "" is none.
type Roles struct {
	Tenant string `json:"tenant"`
	Expiry string `json:"expiry"`
}

// CheckPaths refuses a malformed one.
func (r Roles) CheckPaths() error {
	for role, path := range map[string]string{"tenant": r.Tenant, "expiry": r.Expiry} {
		if _, err := filter.ParsePath(path); path != "" && err != nil {
			return errs.Invalid("the %s field: %w", role, err)
		} else if !utf8.ValidString(path) {
			return errs.Invalid("the %s field %.120q is not UTF-8", role, path)
		}
	}
	return nil
}

// SchemaColumn is one column of an index. Segments know it by its ID, so a column that is dropped
// and added again starts empty.
type SchemaColumn struct {
	ID   ID
	Name string
	Kind Kind

	Codec *codec.Codec   // of new rows, and of all that a build writes; nil in a text or sparse column
	Next  *codec.Codec   // of the segments whose rows lie far from Codec's centre; mostly nil
	Fixed bool           // whether the user chose the centre, which then never moves
	Older []*codec.Codec // with other centres or none, which Open may come upon

	Text *Text // of a text column
	IDF  bool  // of a sparse column: whether its scores weigh each index by its rarity

	version1 ID // the centre that it had in that format version
	unknown  unknownKeys
}

// DenseColumn returns a new column of vectors.
func DenseColumn(name string, c *codec.Codec) SchemaColumn {
	return SchemaColumn{ID: NewID(), Name: name, Kind: DenseKind, Codec: c}
}

// centreID names a codec's centre by its values. It is zero for a raw codec.
func centreID(c *codec.Codec) ID { return centreBytesID(bytesOf(c.Centre())) }

func centreBytesID(centre []byte) ID {
	if len(centre) == 0 {
		return 0
	}
	return ID(xxhash.Sum64(centre) | 1)
}

// codec returns the one of the column's codecs that has a centre, or nil.
func (c *SchemaColumn) codec(centre ID) *codec.Codec {
	for _, known := range append([]*codec.Codec{c.Codec, c.Next}, c.Older...) {
		if known != nil && centreID(known) == centre {
			return known
		}
	}
	return nil
}

// Had reports whether a codec has the column's centre, or the one that it had in format version 1,
// which doesn't say whether the user chose it.
func (c *SchemaColumn) Had(other *codec.Codec) bool {
	return SameCentre(c.Codec, other) || c.version1 == centreID(other)
}

// InNext reports whether a segment's vectors in the column are about its second centre.
func (c *SchemaColumn) InNext(s *Segment) bool {
	d := s.Dense(c.ID)
	return c.Next != nil && d != nil && SameCentre(d.Codec, c.Next)
}

// SameCentre reports whether what one of a column's codecs encodes is valid for another.
func SameCentre(a, b *codec.Codec) bool { return a == b || slices.Equal(a.Centre(), b.Centre()) }

// Find returns the position of a column, or -1.
func (s Schema) Find(name string) int {
	return slices.IndexFunc(s.Columns, func(c SchemaColumn) bool { return c.Name == name })
}

// Need returns the position of a column, or an error that lists the columns.
func (s Schema) Need(name string) (int, error) {
	if at := s.Find(name); at >= 0 {
		return at, nil
	}
	var names []string
	for _, c := range s.Columns {
		names = append(names, c.Name)
	}
	return -1, errs.Invalid("the index has no vector column %q, only %q", name, names)
}

// NeedKind is Need, for a column that must be of one kind.
func (s Schema) NeedKind(name string, kind Kind) (int, error) {
	switch at := s.Find(name); {
	case at < 0 && kind == DenseKind:
		return s.Need(name)
	case at < 0:
		return -1, errs.Invalid("the index has no %s column %q; those that it has are %q", kind, name, s.Names(kind))
	case s.Columns[at].Kind != kind:
		return -1, errs.Invalid("column %q is a %s column, not a %s one", name, s.Columns[at].Kind, kind)
	default:
		return at, nil
	}
}

// Names returns those of the columns of one kind.
func (s Schema) Names(kind Kind) (names []string) {
	for _, c := range s.Columns {
		if c.Kind == kind {
			names = append(names, c.Name)
		}
	}
	return names
}

// Column returns the column that has an ID, or nil.
func (s Schema) Column(id ID) *SchemaColumn {
	if at := slices.IndexFunc(s.Columns, func(c SchemaColumn) bool { return c.ID == id }); at >= 0 {
		return &s.Columns[at]
	}
	return nil
}

// Writable refuses an index that only a newer release may change or copy.
func (s Schema) Writable() error {
	if s.unwritable != nil {
		return fmt.Errorf("%w; this one can only open it read-only", s.unwritable)
	}
	return nil
}

// Stale reports whether a segment holds a column that has been dropped, or codes about an older centre,
// or was built for another tenant field.
func (s Schema) Stale(old *Segment) bool {
	if old.tenants.field != s.Tenant {
		return true
	}
	for id := range old.present {
		of := s.Column(id)
		if d := old.Dense(id); of == nil || d != nil && !SameCentre(d.Codec, of.Codec) && !of.InNext(old) {
			return true
		}
	}
	return false
}

// Outdated reports whether a merge would renew a segment even if it had no other input: because it
// is stale, or in an older format.
func (s Schema) Outdated(old *Segment) bool { return old.dated || s.Stale(old) }
