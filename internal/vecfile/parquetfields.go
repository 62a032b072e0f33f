package vecfile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	pq "github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"
)

// A cursor steps through the values of one leaf column.
type cursor struct {
	pages   *pager
	reader  parquet.ValueReader
	buffer  [128]parquet.Value
	pending []parquet.Value
}

// peek returns the next value, valid until the peek after it is dropped.
func (c *cursor) peek() (parquet.Value, error) {
	for len(c.pending) == 0 {
		if c.reader == nil {
			page, err := c.pages.next()
			if err != nil {
				return parquet.Value{}, err
			}
			c.reader = page.Values()
		}
		n, err := c.reader.ReadValues(c.buffer[:])
		if err != nil && !errors.Is(err, io.EOF) {
			return parquet.Value{}, err
		}
		if c.pending = c.buffer[:n]; err != nil || n == 0 {
			c.reader = nil
		}
	}
	return c.pending[0], nil
}

// A node assembles a column's values, however nested, from the leaves under it.
type node struct {
	column   *parquet.Column
	children []*node
	leaves   []*cursor
}

func (s *source) newNode(f *parquet.File, c *parquet.Column) *node {
	n := &node{column: c}
	if c.Leaf() {
		n.leaves = []*cursor{{pages: s.newPager(f, c)}}
	}
	for _, c := range c.Columns() {
		child := s.newNode(f, c)
		n.children, n.leaves = append(n.children, child), append(n.leaves, child.leaves...)
	}
	return n
}

// next returns the column's value in the next row.
func (n *node) next() (any, error) {
	value, err := n.value()
	if errors.Is(err, io.EOF) {
		err = errors.New("it ends before the last row")
	}
	if err != nil {
		return nil, fmt.Errorf("column %s: %w", n.column.Name(), err)
	}
	return value, nil
}

// value returns nil, one instance of the column, or a list if it is repeated.
func (n *node) value() (any, error) {
	if len(n.leaves) == 0 {
		return nil, nil
	}
	first, err := n.leaves[0].peek()
	if err != nil {
		return nil, err
	}
	if first.DefinitionLevel() < n.column.MaxDefinitionLevel() {
		for _, leaf := range n.leaves {
			if _, err := leaf.peek(); err != nil {
				return nil, err
			}
			leaf.pending = leaf.pending[1:]
		}
		if n.column.Repeated() {
			return []any{}, nil
		}
		return nil, nil
	}
	if !n.column.Repeated() {
		return n.instance()
	}
	for items := []any{}; ; {
		item, err := n.instance()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
		following, err := n.leaves[0].peek()
		if errors.Is(err, io.EOF) || err == nil && following.RepetitionLevel() < n.column.MaxRepetitionLevel() {
			return items, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (n *node) instance() (any, error) {
	if n.column.Leaf() {
		leaf := n.leaves[0]
		v, err := leaf.peek()
		if err != nil {
			return nil, err
		}
		leaf.pending = leaf.pending[1:]
		return scalar(n.column.Type(), v), nil
	}
	// A list is two groups around its element, and a map is a list of pairs.
	if len(n.children) == 1 && (n.column.Repeated() || n.children[0].column.Repeated()) {
		value, err := n.children[0].value()
		if pair := n.children[0].children; err == nil && len(pair) == 2 && pair[0].column.Name() == "key" {
			value = pairsToMap(value, pair[1].column.Name())
		}
		return value, err
	}
	object := make(map[string]any, len(n.children))
	for _, child := range n.children {
		value, err := child.value()
		if err != nil {
			return nil, err
		}
		object[child.column.Name()] = value
	}
	return object, nil
}

func pairsToMap(value any, valueName string) any {
	pairs, ok := value.([]any)
	if !ok {
		return value
	}
	object := make(map[string]any, len(pairs))
	for _, pair := range pairs {
		if pair, ok := pair.(map[string]any); ok {
			object[fmt.Sprint(pair["key"])] = pair[valueName]
		}
	}
	return object
}

// scalar converts a value to one that a field can hold.
func scalar(t parquet.Type, v parquet.Value) any {
	if v.IsNull() {
		return nil
	}
	if logical := t.LogicalType(); logical != nil {
		if value := annotated(logical.Value, v); value != nil {
			return value
		}
	}
	switch v.Kind() {
	case parquet.Boolean:
		return v.Boolean()
	case parquet.Int32, parquet.Int64:
		return integerOf(v)
	case parquet.Int96: // Spark's timestamps: nanoseconds, then a Julian day
		const unixEpoch = 2440588
		words := v.Int96()
		return timestamp(time.Unix((int64(words[2])-unixEpoch)*86400, int64(words[1])<<32|int64(words[0])))
	case parquet.Float:
		return finite(widen(v.Float()))
	case parquet.Double:
		return finite(v.Double())
	}
	b := v.ByteArray()
	switch {
	case v.Kind() == parquet.FixedLenByteArray && len(b) == 2:
		return finite(widen(float16.Frombits(le.Uint16(b)).Float32()))
	case utf8.Valid(b):
		return string(b)
	}
	return base64.StdEncoding.EncodeToString(b)
}

// annotated converts the values whose logical type changes their meaning, and
// returns nil for the others.
func annotated(logical pq.LogicalTypeValue, v parquet.Value) any {
	switch l := logical.(type) {
	case *pq.IntType:
		if !l.IsSigned && v.Kind() == parquet.Int32 {
			return int64(v.Uint32())
		} else if !l.IsSigned && v.Int64() < 0 {
			return v.Uint64()
		}
	case *pq.DateType:
		return time.Unix(integerOf(v)*86400, 0).UTC().Format(time.DateOnly)
	case *pq.TimestampType:
		switch l.Unit.Value.(type) {
		case *pq.MilliSeconds:
			return timestamp(time.UnixMilli(v.Int64()))
		case *pq.MicroSeconds:
			return timestamp(time.UnixMicro(v.Int64()))
		}
		return timestamp(time.Unix(0, v.Int64()))
	case *pq.UUIDType:
		b := v.ByteArray()
		return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	case *pq.DecimalType:
		return decimal(v, l.Scale)
	case *pq.JsonType:
		if value, err := jsonField(v.ByteArray()); err == nil {
			return value
		}
	}
	return nil
}

func decimal(v parquet.Value, scale int32) any {
	n := new(big.Int)
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		n.SetInt64(integerOf(v))
	} else if b := v.ByteArray(); n.SetBytes(b).BitLen() == 8*len(b) && len(b) > 0 { // two's complement
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	text := n.String()
	if scale != 0 {
		text += "e" + strconv.Itoa(-int(scale))
	}
	if value, err := fieldNumber(text); err == nil {
		return value
	}
	return text
}

func integerOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// widen returns the float64 that prints as v does, so that a filter on 0.1
// matches a float32 0.1.
func widen(v float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(v), 'g', -1, 32), 64) // its own output always parses
	return wide
}

// finite turns NaN, which is pandas' missing value, and infinities into null.
func finite(v float64) any {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return v
}
