package datafile

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// Values calls visit for each of rows, in order. A nil rows means all. An error
// from visit is returned with the file's name.
//
// A value is nil, a bool, an int64, a float64, a string, a json.Number for a
// decimal, or a []any of those for a list. Dates, timestamps and UUIDs are
// strings in their usual forms, and other bytes are strings in hexadecimal.
func (f *File) Values(ctx context.Context, c Column, rows *roaring.Bitmap, visit func(position uint32, value any) error) (err error) {
	defer explain(f.uri, &err)
	l, err := f.find(c)
	if err != nil {
		return err
	}
	if l == nil {
		for row := range uint32(f.Rows()) {
			if rows == nil || rows.Contains(row) {
				if err := visit(row, c.Default); err != nil {
					return err
				}
			}
		}
		return nil
	}
	list, width := l.MaxRepetitionLevel() == 1, 1
	if list {
		width = 0
	}
	convert := converter(l.Type())

	// A list can run on into the next page, so a row is visited when the next begins.
	var value any
	pending := int64(-1)
	flush := func() error {
		if pending < 0 {
			return nil
		}
		return visit(uint32(pending), value)
	}
	buffer := make([]parquet.Value, 256)
	add := func(p parquet.Page, next int64) error {
		reader := p.Values()
		for row := next - 1; ; {
			n, err := reader.ReadValues(buffer)
			for _, v := range buffer[:n] {
				if v.RepetitionLevel() == 0 {
					row++
				}
				if rows != nil && !rows.Contains(uint32(row)) {
					continue
				}
				if row != pending {
					if err := flush(); err != nil {
						return err
					}
					pending, value = row, nil
				}
				value = l.extend(value, v, convert)
			}
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	err = f.pages(ctx, l, rows, width, func(p parquet.Page, next int64) error {
		if list || rows == nil || int64(rows.GetCardinality()) > p.NumRows()/16 {
			return add(p, next)
		}
		// A few hits' ids shouldn't cost a pass over all of a page's values.
		wanted := rows.Iterator()
		for wanted.AdvanceIfNeeded(uint32(next)); wanted.HasNext() && int64(wanted.PeekNext()) < next+p.NumRows(); {
			row := int64(wanted.Next())
			one := p.Slice(row-next, row-next+1)
			err := add(one, row)
			parquet.Release(one)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// extend returns a row's value once one more of its Parquet values is known.
func (l *leaf) extend(sofar any, v parquet.Value, convert func(parquet.Value) any) any {
	var element any
	if !v.IsNull() {
		element = convert(v)
	}
	switch level := byte(v.DefinitionLevel()); {
	case l.MaxRepetitionLevel() == 0 || level < l.present:
		return element
	case level < l.filled:
		return []any{}
	}
	list, _ := sofar.([]any)
	return append(list, element)
}

func converter(t parquet.Type) func(parquet.Value) any {
	var logical format.LogicalTypeValue
	if annotation := t.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return func(v parquet.Value) any { return string(v.ByteArray()) }
	case *format.UUIDType:
		return func(v parquet.Value) any { return uuid.UUID(v.ByteArray()).String() }
	case *format.DateType:
		return func(v parquet.Value) any { return Date(v.Int32()) }
	case *format.TimestampType:
		perSecond := int64(time.Second / logical.Unit.Value.Duration())
		return func(v parquet.Value) any { return Timestamp(v.Int64(), perSecond) }
	case *format.DecimalType:
		return func(v parquet.Value) any { return Decimal(unscaled(v), int(logical.Scale)) }
	}
	return physical
}

func physical(v parquet.Value) any {
	switch v.Kind() {
	case parquet.Boolean:
		return v.Boolean()
	case parquet.Int32:
		return int64(v.Int32())
	case parquet.Int64:
		return v.Int64()
	case parquet.Int96: // Spark's old timestamp: nanoseconds of the day, then the Julian day
		const epochDay, secondsPerDay = 2440588, 86400
		t := v.Int96()
		return time.Unix((int64(t[2])-epochDay)*secondsPerDay, int64(t[1])<<32|int64(t[0])).UTC().Format(time.RFC3339Nano)
	case parquet.Float:
		return float64(v.Float())
	case parquet.Double:
		return v.Double()
	}
	return hex.EncodeToString(v.ByteArray())
}

func unscaled(v parquet.Value) *big.Int {
	if n, ok := physical(v).(int64); ok {
		return big.NewInt(n)
	}
	b := v.ByteArray()
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

// Date returns the value of a date that is counted in days from 1970.
func Date(days int32) string {
	return time.Unix(0, 0).UTC().AddDate(0, 0, int(days)).Format(time.DateOnly)
}

// Timestamp returns the value of a time that is counted in ticks from 1970.
func Timestamp(ticks, perSecond int64) string {
	return time.Unix(ticks/perSecond, ticks%perSecond*(int64(time.Second)/perSecond)).UTC().Format(time.RFC3339Nano)
}

// Decimal returns the value of unscaled / 10^scale.
func Decimal(unscaled *big.Int, scale int) json.Number {
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return json.Number(new(big.Rat).SetFrac(unscaled, power).FloatString(scale))
}
