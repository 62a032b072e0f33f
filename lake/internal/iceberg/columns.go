package iceberg

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
)

// Schema implements table.Table. At an old snapshot, a name that the snapshot's
// schema lacks may be the column's present one.
func (t *Table) Schema(_ context.Context, snapshot string) (table.Schema, error) {
	loaded := t.loaded.Load()
	schemas := []*iceberg.Schema{loaded.CurrentSchema()}
	if snapshot != "" {
		s, err := t.snapshot(loaded, snapshot)
		if err != nil {
			return table.Schema{}, err
		}
		for _, schema := range loaded.Schemas() {
			if s.SchemaID != nil && schema.ID == *s.SchemaID {
				schemas = slices.Insert(schemas, 0, schema)
			}
		}
	}
	all := names(schemas[0].Fields(), "")
	find := func(_ context.Context, name string) (table.Column, error) {
		for _, schema := range schemas {
			if field, ok := schema.FindFieldByName(name); ok {
				c, err := column(loaded, field)
				c.Name = name
				return c, err
			}
		}
		return table.Column{}, table.NoColumn(t.info.Name, name, all)
	}
	return table.Schema{Names: all, Column: find}, nil
}

func names(fields []iceberg.NestedField, prefix string) (all []string) {
	for _, field := range fields {
		all = append(all, prefix+field.Name)
		if inner, ok := field.Type.(*iceberg.StructType); ok {
			all = append(all, names(inner.FieldList, prefix+field.Name+".")...)
		}
	}
	return all
}

func column(loaded *state, field iceberg.NestedField) (table.Column, error) {
	mapping := loaded.NameMapping()
	if mapping == nil {
		mapping = loaded.CurrentSchema().NameMapping()
	}
	c := table.Column{
		Column: datafile.Column{Name: field.Name, FieldID: field.ID, Paths: paths(mapping, field.ID)},
		Key:    strconv.Itoa(field.ID), Type: field.Type.String(),
	}
	c.As, c.Shape = scalarOf(field.Type), field.Type.String()
	if nested, ok := field.Type.(iceberg.NestedType); ok {
		c.Shape = nested.Type()
		for _, inner := range nested.Fields() {
			part, err := column(loaded, inner)
			if err != nil {
				return table.Column{}, err
			}
			for i, path := range part.Paths {
				part.Paths[i] = path[len(path)-1:]
			}
			c.Parts = append(c.Parts, part.Column)
		}
	}
	if list, ok := field.Type.(*iceberg.ListType); ok {
		c.Vector = list.Element.Equals(iceberg.Float32Type{}) || list.Element.Equals(iceberg.Float64Type{})
	}
	if field.InitialDefault == nil {
		return c, nil
	}
	written, err := loaded.initialDefault(field.ID)
	c.Default = defaultValue(field.Type, written)
	return c, err
}

// scalarOf returns the type of a column's values, or of a list's elements.
func scalarOf(t iceberg.Type) parquetfile.Type {
	switch t := t.(type) {
	case *iceberg.ListType:
		return scalarOf(t.Element)
	case iceberg.DecimalType:
		return parquetfile.Type{Kind: parquetfile.Decimal, Scale: t.Scale()}
	case iceberg.FixedType:
		return parquetfile.Type{Kind: parquetfile.Bytes}
	}
	return scalars[t.String()]
}

var scalars = map[string]parquetfile.Type{
	"int":            {Kind: parquetfile.Int},
	"long":           {Kind: parquetfile.Int},
	"float":          {Kind: parquetfile.Float, Size: 4},
	"double":         {Kind: parquetfile.Float, Size: 8},
	"string":         {Kind: parquetfile.String},
	"uuid":           {Kind: parquetfile.UUID},
	"binary":         {Kind: parquetfile.Bytes},
	"date":           {Kind: parquetfile.Date},
	"time":           {Kind: parquetfile.Time, Tick: time.Microsecond},
	"timestamp":      {Kind: parquetfile.Timestamp, Tick: time.Microsecond},
	"timestamptz":    {Kind: parquetfile.Timestamp, Tick: time.Microsecond},
	"timestamp_ns":   {Kind: parquetfile.Timestamp, Tick: time.Nanosecond},
	"timestamptz_ns": {Kind: parquetfile.Timestamp, Tick: time.Nanosecond},
}

// columnByID also finds a column that has been dropped, which old equality
// deletes may still compare.
func columnByID(loaded *state, id int) (table.Column, error) {
	for _, schema := range slices.Backward(loaded.Schemas()) {
		if field, ok := schema.FindFieldByID(id); ok {
			return column(loaded, field)
		}
	}
	return table.Column{}, fmt.Errorf("no schema of the table has the field %d", id)
}

// paths lists the names under which imported files, which have no field ids, may hold a field.
func paths(mapping []iceberg.MappedField, id int) (found [][]string) {
	for _, field := range mapping {
		tails := paths(field.Fields, id)
		if field.FieldID != nil && *field.FieldID == id {
			tails = [][]string{nil}
		}
		for _, name := range field.Names {
			for _, tail := range tails {
				found = append(found, append([]string{name}, tail...))
			}
		}
	}
	return found
}

// defaultValue gives the JSON in table metadata the form that a data file's value has.
func defaultValue(kind iceberg.Type, written any) any {
	text := fmt.Sprint(written)
	switch kind.(type) {
	case iceberg.Int32Type, iceberg.Int64Type:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	case iceberg.Float32Type, iceberg.Float64Type:
		if f, err := strconv.ParseFloat(text, 8*scalarOf(kind).Size); err == nil {
			return f
		}
	case iceberg.DecimalType:
		if n, ok := new(big.Rat).SetString(text); ok {
			return json.Number(n.FloatString(scalarOf(kind).Scale))
		}
	case iceberg.UUIDType, iceberg.BinaryType, iceberg.FixedType:
		return strings.ToLower(text)
	case iceberg.TimeType:
		if at, err := time.Parse(time.DateTime, "1970-01-01 "+text); err == nil {
			return at.UnixMicro()
		}
	case iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		if at, err := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(text, "+00:00")); err == nil {
			return at.Format(time.RFC3339Nano)
		}
	}
	return written
}

// constants returns a file's identity partition values.
func constants(loaded *state, data iceberg.DataFile) map[string]any {
	spec := loaded.PartitionSpecByID(int(data.SpecID()))
	if spec == nil || spec.IsUnpartitioned() {
		return nil
	}
	values, partition := map[string]any{}, data.Partition()
	for _, field := range spec.Fields() {
		stored, known := partition[field.FieldID]
		if _, identity := field.Transform.(iceberg.IdentityTransform); identity && known {
			if v, ok := value(stored); ok {
				values[strconv.Itoa(field.SourceID())] = v
			}
		}
	}
	return values
}

// mayHold implements table.File's MayHold for bucket partitions and truncated
// strings. The bounds of a truncated integer prune by themselves.
func mayHold(loaded *state, data iceberg.DataFile, source int, wanted any) bool {
	spec := loaded.PartitionSpecByID(int(data.SpecID()))
	kind, _ := loaded.CurrentSchema().FindTypeByID(source)
	literal := literalOf(kind, wanted)
	if spec == nil || literal == nil {
		return true
	}
	for _, field := range spec.Fields() {
		_, bucket := field.Transform.(iceberg.BucketTransform)
		_, truncate := field.Transform.(iceberg.TruncateTransform)
		if _, text := literal.(iceberg.StringLiteral); field.SourceID() != source || !bucket && (!truncate || !text) {
			continue
		}
		has, _ := value(data.Partition()[field.FieldID])
		part := field.Transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: literal})
		if has == nil || !part.Valid {
			continue
		}
		if wants, ok := value(part.Val.Any()); ok && wants != has {
			return false
		}
	}
	return true
}

// literalOf returns nil unless a filter's value is of a column's type.
func literalOf(kind iceberg.Type, wanted any) iceberg.Literal {
	n, isInteger := wanted.(int64)
	text, isText := wanted.(string)
	switch kind.(type) {
	case iceberg.Int32Type, iceberg.Int64Type:
		if isInteger {
			return iceberg.Int64Literal(n) // Both types hash alike.
		}
	case iceberg.StringType:
		if isText {
			return iceberg.StringLiteral(text)
		}
	case iceberg.UUIDType:
		if id, err := uuid.Parse(text); err == nil {
			return iceberg.UUIDLiteral(id)
		}
	}
	return nil
}

// bounds implements table.File's Range from the manifest's column statistics.
func bounds(loaded *state, data iceberg.DataFile, field int) (least, greatest any, ok bool) {
	kind, _ := loaded.CurrentSchema().FindTypeByID(field)
	decode := func(b []byte) (any, bool) {
		n, ok := integerBound(b)
		if !ok {
			return nil, false
		}
		switch kind.(type) {
		case iceberg.Int32Type, iceberg.Int64Type:
			return n, true
		case iceberg.DateType:
			return parquetfile.DateOf(n), n >= firstDay && n <= lastDay
		case iceberg.TimestampType, iceberg.TimestampTzType:
			day := n / microsPerDay
			return parquetfile.TimestampOf(n, time.Microsecond), len(b) == 8 && day > firstDay && day <= lastDay
		}
		return nil, false
	}
	least, hasLeast := decode(data.LowerBoundValues()[field])
	greatest, hasGreatest := decode(data.UpperBoundValues()[field])
	return least, greatest, hasLeast && hasGreatest
}

// integerBound decodes a bound, which keeps the size that it had before its column was promoted.
func integerBound(b []byte) (int64, bool) {
	switch len(b) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b))), true
	case 8:
		return int64(binary.LittleEndian.Uint64(b)), true
	}
	return 0, false
}

// Filters compare times of the years 1 to 9999, which are these days from 1970.
const (
	firstDay, lastDay = -719162, 2932896
	microsPerDay      = 86400e6
)

// value gives a partition value the form that the data file's own has.
func value(v any) (any, bool) {
	switch v := v.(type) {
	case nil, bool, int64, string:
		return v, true
	case float64: // Constants travel as JSON.
		return v, !math.IsNaN(v) && !math.IsInf(v, 0)
	case int:
		return int64(v), true
	case int32:
		return int64(v), true
	case float32:
		return value(float64(v))
	case iceberg.Date:
		return parquetfile.DateOf(int64(v)), true
	case iceberg.Time:
		return int64(v), true
	case iceberg.Timestamp:
		return parquetfile.TimestampOf(int64(v), time.Microsecond), true
	case iceberg.TimestampNano:
		return parquetfile.TimestampOf(int64(v), time.Nanosecond), true
	case iceberg.DecimalLiteral:
		return parquetfile.DecimalOf(v.Val.BigInt(), v.Scale), true
	case uuid.UUID:
		return v.String(), true
	case []byte:
		return hex.EncodeToString(v), true
	}
	return nil, false
}
