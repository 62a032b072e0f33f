package segment

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/text"
)

// Manifest is the list of what one commit holds.
type Manifest struct {
	Name       string // of its own file, so that no other manifest can pass for it
	Generation uint64
	Checkpoint []byte
	Schema     Schema
	Entries    []Entry
	Log        string // the file of the commits that follow, or empty
}

// Entry is a member as a manifest lists it.
type Entry struct {
	Place
	Live    int    `json:"live"`
	Deletes string `json:"deletes"` // a file, or empty
	Recent  []byte `json:"recent"`  // further deleted rows, as ascending gaps in varints

	unknown unknownKeys
}

type manifestMeta struct {
	Features   Features                 `json:"features"`
	Name       string                   `json:"name"`
	Generation uint64                   `json:"generation"`
	Layout     object[Layout]           `json:"layout"`
	Checkpoint []byte                   `json:"checkpoint"`
	Columns    []object[manifestColumn] `json:"columns"`
	Entries    []object[Entry]          `json:"segments"`
	Log        string                   `json:"log"`
	Settings   string                   `json:"settings"`
	Roles
}

// Features are what a release must know to read an index, and what else to write it.
// They are the kinds of its columns, and those below.
type Features struct {
	Read  []Kind `json:"read"`
	Write []Kind `json:"write"`
}

const (
	logFeature    Kind = "log"
	expiryFeature Kind = "expiry"
	tenantFeature Kind = "tenant"
)

var otherFeatures = []Kind{logFeature, expiryFeature, tenantFeature}

// Readable refuses the file at path if this release lacks a feature that its readers must know.
func (f Features) Readable(path string) error { return lacking(path, f.Read) }

// Writable does the same for writers.
func (f Features) Writable(path string) error { return lacking(path, f.Write) }

// lacking returns the error for the first of some features that this release doesn't know, if any.
func lacking(path string, features []Kind) error {
	for _, f := range features {
		if !slices.Contains(kinds, f) && !slices.Contains(otherFeatures, f) {
			return newer(path, fmt.Sprintf("uses the feature %.80q", f))
		}
	}
	return nil
}

type manifestColumn struct {
	ID   ID     `json:"id"`
	Name string `json:"name"`
	Kind Kind   `json:"kind"`

	Field           string `json:"field,omitzero"`
	Language        string `json:"language,omitzero"`
	AnalyzerVersion int    `json:"analyzerVersion,omitzero"`
	IDF             bool   `json:"idf,omitzero"`

	codec.Spec
	Centre         []byte   `json:"centre"`
	FixedCentre    bool     `json:"fixedCentre"`
	NextCentre     []byte   `json:"nextCentre"`
	OlderCentres   [][]byte `json:"olderCentres"`
	Version1Centre ID       `json:"version1Centre"`
}

type unknownKeys map[string]json.RawMessage

// object is a JSON object, with the keys that T lacks. They are written back as they were read.
type object[T any] struct {
	known   T
	unknown unknownKeys
}

func (o *object[T]) UnmarshalJSON(text []byte) error {
	if err := cmp.Or(json.Unmarshal(text, &o.known), json.Unmarshal(text, &o.unknown)); err != nil {
		return err
	}
	// T's keys are taken from this value, since a zero T omits some. They would come back once they were unset.
	var own unknownKeys
	again, err := json.Marshal(o.known)
	err = cmp.Or(err, json.Unmarshal(again, &own))
	maps.DeleteFunc(o.unknown, func(key string, _ json.RawMessage) bool { return own[key] != nil })
	return err
}

func (o object[T]) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(o.known)
	if err != nil || len(o.unknown) == 0 {
		return text, err
	}
	all := maps.Clone(o.unknown)
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, err
	}
	return json.Marshal(all)
}

// NewManifest describes a state, under a name that has never been used and that sorts by generation.
func NewManifest(s State) *Manifest {
	name := fmt.Sprintf("%020d-%s", s.Generation, NewFileName(ManifestFile))
	m := &Manifest{Name: name, Generation: s.Generation, Checkpoint: s.Checkpoint, Schema: s.Clone().Schema}
	for i := range m.Schema.Columns {
		m.Schema.Columns[i].keepCentresOf(s.Members)
	}
	for _, member := range s.Members {
		e := Entry{Place: member.Place, Live: member.Live(), Deletes: member.Deletes.File(), unknown: member.unknown}
		var last uint32
		for _, row := range member.Deletes.recentRows() {
			e.Recent, last = binary.AppendUvarint(e.Recent, uint64(row-last)), row
		}
		m.Entries = append(m.Entries, e)
	}
	return m
}

// keepCentresOf leaves the column with just the older centres that some members have.
func (c *SchemaColumn) keepCentresOf(members []Member) {
	c.Older = nil
	for _, m := range members {
		d := m.Dense(c.ID)
		if d == nil {
			continue
		}
		if d.Codec != c.Codec && c.codec(centreID(d.Codec)) == nil {
			c.Older = append(c.Older, d.Codec)
		}
		if m.version == 1 && !d.Codec.Raw() {
			c.version1 = centreID(d.Codec)
		}
	}
}

// Files returns the names of the manifest and of all that it lists.
func (m *Manifest) Files() []string {
	names := []string{m.Name}
	if m.Log != "" {
		names = append(names, m.Log)
	}
	for _, e := range m.Entries {
		names = append(names, e.File)
		if e.Deletes != "" {
			names = append(names, e.Deletes)
		}
	}
	return names
}

// Write writes the manifest's file.
func (m *Manifest) Write(w io.Writer) error {
	if err := m.Schema.Writable(); err != nil {
		return err
	}
	meta := manifestMeta{Name: m.Name, Generation: m.Generation, Checkpoint: m.Checkpoint, Log: m.Log}
	if m.Log != "" {
		meta.Features.Read = append(meta.Features.Read, logFeature)
	}
	meta.Roles, meta.Settings = m.Schema.Roles, m.Schema.Settings
	if meta.Tenant != "" {
		meta.Features.Read = append(meta.Features.Read, tenantFeature)
	}
	if meta.Expiry != "" {
		meta.Features.Read = append(meta.Features.Read, expiryFeature)
	}
	meta.Layout = object[Layout]{m.Schema.Layout, m.Schema.unknownLayout}
	for _, c := range m.Schema.Columns {
		if !slices.Contains(meta.Features.Read, c.Kind) {
			meta.Features.Read = append(meta.Features.Read, c.Kind)
		}
		stored := manifestColumn{
			ID: c.ID, Name: c.Name, Kind: c.Kind, IDF: c.IDF, FixedCentre: c.Fixed, Version1Centre: c.version1,
		}
		if c.Codec != nil {
			stored.Spec, stored.Centre = c.Codec.Spec, bytesOf(c.Codec.Centre())
		}
		if c.Text != nil {
			stored.Field, stored.Language = c.Text.Field, c.Text.Analyzer.Name()
			stored.AnalyzerVersion = text.AnalyzerVersion
		}
		if c.Next != nil {
			stored.NextCentre = bytesOf(c.Next.Centre())
		}
		for _, older := range c.Older {
			stored.OlderCentres = append(stored.OlderCentres, bytesOf(older.Centre()))
		}
		meta.Columns = append(meta.Columns, object[manifestColumn]{stored, c.unknown})
	}
	for _, e := range m.Entries {
		meta.Entries = append(meta.Entries, object[Entry]{e, e.unknown})
	}
	return newSealer(w, manifestKind, m.Schema.Index, 0, 0).finish(object[manifestMeta]{meta, m.Schema.unknown})
}

func parseManifest(path string, data []byte) (*Manifest, error) {
	e, err := unseal(path, data, manifestKind)
	if err != nil {
		return nil, err
	}
	// The features come first, since one may change what any other key holds.
	var head struct{ Features Features }
	var whole object[manifestMeta]
	err = cmp.Or(e.verify(context.Background()), e.decode(&head), head.Features.Readable(path), e.decode(&whole))
	if err != nil {
		return nil, err
	}
	meta := whole.known
	m := &Manifest{Name: meta.Name, Generation: meta.Generation, Checkpoint: meta.Checkpoint, Log: meta.Log}
	if m.Log != "" && !dataName.MatchString(m.Log) {
		return nil, errs.Corrupt(path, "it lists the log %.80q", m.Log)
	}
	m.Schema = Schema{
		Index: e.index, Layout: meta.Layout.known, Roles: meta.Roles, Settings: meta.Settings,
		unwritable: meta.Features.Writable(path), unknown: whole.unknown, unknownLayout: meta.Layout.unknown,
	}
	if err := cmp.Or(m.Schema.Layout.Validate(), meta.CheckPaths()); err != nil {
		return nil, errs.Corrupt(path, "%v", err)
	}
	for _, c := range meta.Columns {
		if e.version == 1 {
			c.known.ID, c.known.Kind, c.unknown = Version1ID(c.known.Name), DenseKind, nil
			c.known.Version1Centre = centreBytesID(c.known.Centre)
		}
		// A kind that only a writer must know is one that a reader can do without.
		if !slices.Contains(kinds, c.known.Kind) && slices.Contains(meta.Features.Write, c.known.Kind) {
			continue
		}
		if c.known.Kind == TextKind &&
			(c.known.AnalyzerVersion != text.AnalyzerVersion || !slices.Contains(text.Analyzers(), c.known.Language)) {
			return nil, newer(path, fmt.Sprintf("uses version %d of the analyser %.80q",
				c.known.AnalyzerVersion, c.known.Language))
		}
		if err := m.Schema.add(c); err != nil {
			return nil, errs.Corrupt(path, "column %q: %v", c.known.Name, err)
		}
	}
	listed := map[ID]bool{}
	for _, stored := range meta.Entries {
		e := stored.known
		if listed[e.Name] || e.Live < 1 {
			return nil, errs.Corrupt(path, "it lists segment %s twice, or with no live row", e.Name)
		}
		if !dataName.MatchString(e.File) || e.Deletes != "" && !dataName.MatchString(e.Deletes) {
			return nil, errs.Corrupt(path, "it lists the files %q and %q", e.File, e.Deletes)
		}
		listed[e.Name], e.unknown = true, stored.unknown
		m.Entries = append(m.Entries, e)
	}
	return m, nil
}

// add appends a column of a manifest.
func (s *Schema) add(stored object[manifestColumn]) error {
	c := stored.known
	if !slices.Contains(kinds, c.Kind) || s.Find(c.Name) >= 0 || s.Column(c.ID) != nil {
		return fmt.Errorf("it is listed twice, or its kind %.80q is not among the features", c.Kind)
	}
	column := SchemaColumn{ID: c.ID, Name: c.Name, Kind: c.Kind, unknown: stored.unknown}
	var err error
	switch c.Kind {
	case TextKind:
		column.Text, err = NewText(c.Field, c.Language)
	case SparseKind:
		column.IDF = c.IDF
	default:
		err = column.setCodecs(c)
	}
	s.Columns = append(s.Columns, column)
	return err
}

func (c *SchemaColumn) setCodecs(stored manifestColumn) error {
	var codecs []*codec.Codec
	for _, centre := range append([][]byte{stored.Centre, stored.NextCentre}, stored.OlderCentres...) {
		if len(centre)%4 != 0 {
			return fmt.Errorf("it has a centre of %d bytes", len(centre))
		}
		one, err := codec.New(stored.Spec, As[float32](centre))
		if err != nil {
			return err
		}
		codecs = append(codecs, one)
	}
	if stored.Kind == MultivectorKind && codecs[0].Raw() {
		return errors.New("it has no centre")
	}
	if codecs[0].Raw() || codecs[1].Raw() {
		codecs[1] = nil
	}
	c.Codec, c.Next, c.Older = codecs[0], codecs[1], codecs[2:]
	c.Fixed, c.version1 = stored.FixedCentre, stored.Version1Centre
	return nil
}
