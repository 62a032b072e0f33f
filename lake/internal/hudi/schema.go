package hudi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/avro"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
)

// The keys of a commit's extra metadata that hold its Avro schema and, in a
// table whose columns can be renamed, its schema with field ids.
const (
	avroSchema     = "schema"
	evolvingSchema = "latest_schema"
)

var metaColumns = []string{"_hoodie_commit_time", "_hoodie_commit_seqno",
	recordKeyColumn, partitionColumn, "_hoodie_file_name"}

// schema is a snapshot's columns.
type schema struct {
	root avro.SchemaNode
	// named resolves the types that a schema spells out only once.
	named map[string]*avro.SchemaNode
}

// extraAt returns the newest value of a key of the commits' extra metadata.
func (v *view) extraAt(instant, key string) (value string) {
	for _, c := range slices.Backward(v.commits) {
		// A table service may run with a schema that is out of date.
		service := slices.Contains([]string{"CLUSTER", "COMPACT", "INDEX", "LOG_COMPACT"}, c.metadata.Operation)
		if text := c.metadata.Extra[key]; c.instant <= instant && text != "" && text != `"null"` {
			if !service {
				return text
			}
			value = cmp.Or(value, text)
		}
	}
	return value
}

func (v *view) schemaAt(instant string) (*schema, error) {
	text := cmp.Or(v.extraAt(instant, avroSchema), v.config["hoodie.table.create.schema"])
	if text == "" {
		return nil, fmt.Errorf("table %s has no schema yet: no write with one has completed", v.root)
	}
	parsed, err := avro.Parse(text, avro.WithLaxNames(nil))
	if err != nil {
		return nil, fmt.Errorf("the schema of table %s at instant %q: %w", v.root, instant, err)
	}
	s := &schema{root: *parsed.Root(), named: map[string]*avro.SchemaNode{}}
	// Like Hudi's reader, add what the writer's schema may leave out.
	implied := v.config.partitionFields()
	if !v.config.dropsPartitionColumns() {
		implied = nil
	}
	if v.config.hasMetaColumns() {
		implied = append(implied, metaColumns...)
	}
	for _, name := range implied {
		if node, _ := s.find(name); node == nil {
			s.root.Fields = append(s.root.Fields, avro.SchemaField{Name: name, Type: avro.SchemaNode{Type: "string"}})
		}
	}
	s.define(&s.root)
	return s, nil
}

func (s *schema) define(node *avro.SchemaNode) {
	if node.Name != "" {
		s.named[node.Name], s.named[node.Namespace+"."+node.Name] = node, node
	}
	for _, child := range children(node) {
		s.define(child)
	}
}

// children returns the types that a type is made of.
func children(node *avro.SchemaNode) []*avro.SchemaNode {
	list := []*avro.SchemaNode{node.Items, node.Values}
	for i := range node.Fields {
		list = append(list, &node.Fields[i].Type)
	}
	for i := range node.Branches {
		list = append(list, &node.Branches[i])
	}
	return slices.DeleteFunc(list, func(child *avro.SchemaNode) bool { return child == nil })
}

// plain sees through a union with null, and through a type's name.
func (s *schema) plain(node *avro.SchemaNode) *avro.SchemaNode {
	branches := slices.DeleteFunc(slices.Clone(node.Branches), func(b avro.SchemaNode) bool { return b.Type == "null" })
	if len(branches) == 1 {
		node = &branches[0]
	}
	if node.Name != "" {
		return node
	}
	return cmp.Or(s.named[node.Type], node)
}

// find returns the type of a column, whose name has a dot for each struct that
// it lies in, and the parts of that name. The type is nil if there is none.
func (s *schema) find(name string) (*avro.SchemaNode, []string) {
	node, names := &s.root, strings.Split(name, ".")
	for _, part := range names {
		i := slices.IndexFunc(node.Fields, func(f avro.SchemaField) bool { return f.Name == part })
		if i < 0 {
			return nil, nil
		}
		node = s.plain(&node.Fields[i].Type)
	}
	return node, names
}

// names lists a record's columns. It enters no named type within itself.
func (s *schema) names(record *avro.SchemaNode, prefix string, entered map[string]bool) (all []string) {
	if entered[record.Name] {
		return nil
	}
	entered[record.Name] = true
	defer delete(entered, record.Name)
	for _, field := range record.Fields {
		all = append(all, prefix+field.Name)
		all = append(all, s.names(s.plain(&field.Type), prefix+field.Name+".", entered)...)
	}
	return all
}

var plainName = regexp.MustCompile(`^\w{1,100}$`)

// keyOf returns a table.Column's Key.
func keyOf(names []string) string {
	if name := strings.Join(names, "."); !plainName.MatchString(name) {
		return "column-" + digest(name)
	}
	return names[0]
}

// describe fills in a column's type.
func (s *schema) describe(c *table.Column, node *avro.SchemaNode) {
	c.Type, c.As = cmp.Or(node.LogicalType, node.Type), s.scalarOf(node)
	switch {
	case node.Type == "array":
		element := s.plain(node.Items).Type
		c.Type, c.Vector = "array<"+element+">", element == "float" || element == "double"
	case node.Type == "fixed" && node.LogicalType == "vector":
		element := elementOf(node)
		if e, ok := vectorElements[element]; ok {
			c.Vector, c.Packed, c.Dim = true, e.packing, node.Size/e.size
		}
		c.Type = fmt.Sprintf("VECTOR(%v, %s)", node.Props["dimension"], element)
	}
}

// scalarOf returns the type of a column's values, or of an array's elements.
func (s *schema) scalarOf(node *avro.SchemaNode) parquetfile.Type {
	if node.Type == "array" {
		node = s.plain(node.Items)
	}
	// Avro ignores a logical type that it doesn't know.
	t := cmp.Or(scalars[strings.TrimPrefix(node.LogicalType, "local-")], scalars[node.Type])
	t.Scale = node.Scale
	return t
}

var scalars = map[string]parquetfile.Type{
	"int":              {Kind: parquetfile.Int},
	"long":             {Kind: parquetfile.Int},
	"float":            {Kind: parquetfile.Float, Size: 4},
	"double":           {Kind: parquetfile.Float, Size: 8},
	"decimal":          {Kind: parquetfile.Decimal},
	"string":           {Kind: parquetfile.String},
	"enum":             {Kind: parquetfile.String},
	"uuid":             {Kind: parquetfile.UUID},
	"bytes":            {Kind: parquetfile.Bytes},
	"fixed":            {Kind: parquetfile.Bytes},
	"date":             {Kind: parquetfile.Date},
	"time-millis":      {Kind: parquetfile.Time, Tick: time.Millisecond},
	"time-micros":      {Kind: parquetfile.Time, Tick: time.Microsecond},
	"timestamp-millis": {Kind: parquetfile.Timestamp, Tick: time.Millisecond},
	"timestamp-micros": {Kind: parquetfile.Timestamp, Tick: time.Microsecond},
	"timestamp-nanos":  {Kind: parquetfile.Timestamp, Tick: time.Nanosecond},
}

var vectorElements = map[string]struct {
	packing datafile.Packing
	size    int
}{"FLOAT": {datafile.PackedFloat32, 4}, "DOUBLE": {datafile.PackedFloat64, 8}, "INT8": {datafile.PackedInt8, 1}}

// named finds a column in a file by its dotted name.
func named(name string) datafile.Column {
	return datafile.Column{Name: name, Paths: [][]string{strings.Split(name, ".")}}
}

// Schema implements table.Table.
func (t *Table) Schema(ctx context.Context, snapshot string) (table.Schema, error) {
	v, instant, err := t.at(ctx, snapshot)
	if err != nil {
		return table.Schema{}, err
	}
	s, err := v.schemaAt(instant)
	if err != nil {
		return table.Schema{}, err
	}
	find := func(ctx context.Context, name string) (table.Column, error) {
		return t.column(ctx, v, instant, s, name)
	}
	return table.Schema{Names: s.names(&s.root, "", map[string]bool{}), Column: find}, nil
}

func (t *Table) column(ctx context.Context, v *view, instant string, s *schema, name string) (table.Column, error) {
	node, names := s.find(name)
	if node == nil {
		return table.Column{}, table.NoColumn(t.info.Name, name, s.names(&s.root, "", map[string]bool{}))
	}
	c := table.Column{Column: named(name), Key: keyOf(names)}
	s.describe(&c, node)
	s.shape(&c.Column, node, nil)
	if v.config.dropsPartitionColumns() && slices.Contains(v.config.partitionFields(), name) {
		for _, live := range v.slices(instant) {
			_, ok := v.config.constants(s, live.partition)[c.Key]
			if !ok && !strings.Contains(live.partition, nullPartition) {
				return table.Column{}, fmt.Errorf("table %s keeps column %q out of its files, and the partition %q "+
					"doesn't give its value: use %s", t.info.Name, name, live.partition, partitionColumn)
			}
		}
	}
	if text := v.extraAt(instant, evolvingSchema); text != "" {
		var now idSchema
		if err := json.Unmarshal([]byte(text), &now); err != nil {
			return table.Column{}, fmt.Errorf("the schema of table %s at instant %s: %w", t.info.Name, instant, err)
		}
		err := v.followRenames(ctx, instant, now, &c)
		return c, cmp.Or(err, v.followMembers(ctx, instant, now, name, c.Parts))
	}
	return c, nil
}
