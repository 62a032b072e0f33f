package iceberg

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/segivf/segivf/lake/internal/storage"
)

// state is one version of a table's metadata: the keys that reading a table needs.
type state struct {
	Version    int                `json:"format-version"`
	UUID       uuid.UUID          `json:"table-uuid"`
	Location   string             `json:"location"`
	Updated    int64              `json:"last-updated-ms"`
	Properties iceberg.Properties `json:"properties"`
	Current    *int64             `json:"current-snapshot-id"`
	Snapshots  []snapshot         `json:"snapshots"`
	SchemaID   int                `json:"current-schema-id"`
	SchemaList []*iceberg.Schema  `json:"schemas"`
	SpecList   []partitionSpec    `json:"partition-specs"`
	// Version 1 may have these in place of the lists.
	OnlySchema *iceberg.Schema  `json:"schema"`
	OnlySpec   []partitionField `json:"partition-spec"`
	// A SQL catalog lists views beside its tables.
	View string `json:"view-uuid"`

	specs map[int]*iceberg.PartitionSpec
	// file is where the metadata lies, and text is what was written there.
	file string
	text []byte
	// addressing and grants are what the catalog says about how to reach the table's files.
	addressing map[string]string
	grants     []storage.Grant
}

type snapshot struct {
	ID           int64  `json:"snapshot-id"`
	Parent       *int64 `json:"parent-snapshot-id"`
	Sequence     int64  `json:"sequence-number"`
	Time         int64  `json:"timestamp-ms"`
	SchemaID     *int   `json:"schema-id"`
	ManifestList string `json:"manifest-list"`
	// Version 1 may have these in place of a list.
	Manifests []string `json:"manifests"`
}

type partitionSpec struct {
	ID     int              `json:"spec-id"`
	Fields []partitionField `json:"fields"`
}

type partitionField struct {
	ID        int    `json:"field-id"`
	Name      string `json:"name"`
	Source    int    `json:"source-id"`
	Sources   []int  `json:"source-ids"`
	Transform string `json:"transform"`
}

const (
	// newestVersion is the last version of Iceberg's format that is known.
	newestVersion = 3
	// noSchema is the SchemaID of metadata that doesn't give one.
	noSchema = -1
)

// parseState reads the text of a metadata file.
func parseState(file string, text []byte) (*state, error) {
	s := &state{file: file, text: text, SchemaID: noSchema, specs: map[int]*iceberg.PartitionSpec{}}
	if err := s.parse(); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

func (s *state) parse() error {
	err := json.Unmarshal(s.text, s)
	if s.Version > newestVersion || err == nil && s.Version < 1 {
		return fmt.Errorf("the table has format version %d, and only 1 to %d are supported", s.Version, newestVersion)
	}
	if err != nil {
		return err
	}
	if s.View != "" {
		return errors.New("it is a view, and not a table")
	}
	if s.OnlySchema != nil && (len(s.SchemaList) == 0 || s.SchemaID == noSchema) {
		s.SchemaList, s.SchemaID = append(s.SchemaList, s.OnlySchema), s.OnlySchema.ID
	}
	if slices.Contains(s.SchemaList, nil) || s.CurrentSchema() == nil {
		return errors.New("the table's current schema is missing")
	}
	if s.Current != nil && *s.Current == -1 { // Java writes that for none.
		s.Current = nil
	}
	if s.Current != nil && s.snapshot(*s.Current) == nil {
		return fmt.Errorf("the table's current snapshot, %d, is missing", *s.Current)
	}
	if len(s.SpecList) == 0 {
		s.SpecList = []partitionSpec{{Fields: s.OnlySpec}}
	}
	for _, spec := range s.SpecList {
		fields := make([]iceberg.PartitionField, len(spec.Fields))
		for i, f := range spec.Fields {
			transform, err := iceberg.ParseTransform(f.Transform)
			if err != nil {
				return fmt.Errorf("partition field %q: %w", f.Name, err)
			}
			if len(f.Sources) == 0 {
				f.Sources = []int{f.Source}
			}
			// Version 1 may leave the ids out, and they then follow the order.
			id := cmp.Or(f.ID, iceberg.PartitionDataIDStart+i)
			fields[i] = iceberg.PartitionField{SourceIDs: f.Sources, FieldID: id, Name: f.Name, Transform: transform}
		}
		s.specs[spec.ID] = new(iceberg.NewPartitionSpecID(spec.ID, fields...))
	}
	return nil
}

// snapshot returns nil if there is no such snapshot.
func (s *state) snapshot(id int64) *snapshot {
	if i := slices.IndexFunc(s.Snapshots, func(s snapshot) bool { return s.ID == id }); i >= 0 {
		return &s.Snapshots[i]
	}
	return nil
}

// Schemas returns every schema that the table has had.
func (s *state) Schemas() []*iceberg.Schema { return s.SchemaList }

// CurrentSchema is never nil in a state that has been parsed.
func (s *state) CurrentSchema() *iceberg.Schema {
	current := func(schema *iceberg.Schema) bool { return schema.ID == s.SchemaID }
	if i := slices.IndexFunc(s.SchemaList, current); i >= 0 {
		return s.SchemaList[i]
	}
	return nil
}

// PartitionSpecByID returns nil if there is no such spec.
func (s *state) PartitionSpecByID(id int) *iceberg.PartitionSpec { return s.specs[id] }

// NameMapping returns nil unless the table names the fields of files that have no field ids.
func (s *state) NameMapping() (mapping iceberg.NameMapping) {
	if json.Unmarshal([]byte(s.Properties["schema.name-mapping.default"]), &mapping) != nil {
		return nil
	}
	return mapping
}

// initialDefault returns a field's default, in which numbers are json.Numbers. iceberg-go's schemas round them.
func (s *state) initialDefault(id int) (any, error) {
	var metadata struct{ Schemas, Schema any }
	if err := decodeExactly(s.text, &metadata); err != nil {
		return nil, err
	}
	for nodes := []any{metadata.Schemas, metadata.Schema}; len(nodes) > 0; nodes = nodes[1:] {
		switch node := nodes[0].(type) {
		case []any:
			nodes = append(nodes, node...)
		case map[string]any:
			if value := node["initial-default"]; value != nil && node["id"] == json.Number(strconv.Itoa(id)) {
				return value, nil
			}
			nodes = append(nodes, node["fields"], node["type"], node["element"], node["value"])
		}
	}
	return nil, nil
}

func decodeExactly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}
