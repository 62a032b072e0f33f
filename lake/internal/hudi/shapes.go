package hudi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/table"
)

// shapes has Iceberg's names for Avro's types.
var shapes = map[string]string{
	"boolean": "boolean", "int": "int", "long": "long", "float": "float", "double": "double",
	"string": "string", "enum": "string", "uuid": "uuid", "bytes": "binary", "fixed": "binary",
	"date": "date", "time-millis": "time", "time-micros": "time",
	"timestamp-millis": "timestamptz", "timestamp-micros": "timestamptz", "timestamp-nanos": "timestamptz_ns",
	"local-timestamp-millis": "timestamp", "local-timestamp-micros": "timestamp",
	"local-timestamp-nanos": "timestamp_ns",
}

// elementOf returns the type of a VECTOR's elements.
func elementOf(node *avro.SchemaNode) string {
	element, _ := node.Props["elementType"].(string)
	return strings.ToUpper(cmp.Or(element, "FLOAT"))
}

// shape fills in a column's Shape and Parts. around is the records that it lies in, since one may hold itself.
func (s *schema) shape(c *datafile.Column, node *avro.SchemaNode, around []string) {
	add := func(name string, inner *avro.SchemaNode) {
		part := named(name)
		part.As = s.scalarOf(s.plain(inner))
		s.shape(&part, s.plain(inner), around)
		c.Parts = append(c.Parts, part)
	}
	switch {
	case node.Type == "array":
		c.Shape = "list"
		add("element", node.Items)
	case node.Type == "map":
		c.Shape = "map"
		add("key", &avro.SchemaNode{Type: "string"})
		add("value", node.Values)
	case node.Type == "record" && !slices.Contains(around, node.Name):
		c.Shape, around = "struct", append(slices.Clip(around), node.Name)
		for i, field := range node.Fields {
			add(field.Name, &node.Fields[i].Type)
		}
	case node.LogicalType == "decimal":
		c.Shape = fmt.Sprintf("decimal(%d, %d)", node.Precision, node.Scale)
	case node.Type == "fixed" && node.LogicalType == "vector":
		c.Shape, c.Packed = "binary", vectorElements[elementOf(node)].packing
	default:
		c.Shape = cmp.Or(shapes[node.LogicalType], shapes[node.Type])
	}
}

// followMembers is followRenames for the members of a struct, at any depth.
func (v *view) followMembers(
	ctx context.Context, instant string, now idSchema, parent string, members []datafile.Column,
) error {
	for i, member := range members {
		c := table.Column{Column: named(parent + "." + member.Name)}
		err := v.followRenames(ctx, instant, now, &c)
		if err := cmp.Or(err, v.followMembers(ctx, instant, now, c.Name, member.Parts)); err != nil {
			return err
		}
		for _, path := range c.Paths[1:] {
			members[i].Paths = append(members[i].Paths, path[len(path)-1:])
		}
	}
	return nil
}
