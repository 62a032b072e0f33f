package datafile

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"github.com/segivf/segivf/parquetfile"
)

// Columns returns the values of whole columns, as Values gives them.
func (f *File) Columns(ctx context.Context, columns ...Column) ([][]any, error) {
	values := make([][]any, len(columns))
	for i, c := range columns {
		err := f.Values(ctx, c, nil, func(_ uint32, value any) error {
			values[i] = append(values[i], value)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Values calls visit for each of rows, in order. A nil rows means all. An error
// from visit is returned with the file's name.
//
// A value is nil, a bool, an int64, a float64, a string, a json.Number for a
// decimal, a []any for a list, or a map[string]any for a struct or a map. Dates,
// timestamps and UUIDs are strings in their usual forms, and other bytes are
// strings in hexadecimal.
func (f *File) Values(
	ctx context.Context, c Column, rows *roaring.Bitmap, visit func(position uint32, value any) error,
) (err error) {
	defer explain(f.uri, &err)
	stored, err := f.find(c)
	if err != nil {
		return err
	}
	read := func(int64) (any, error) { return c.Default, nil }
	if stored != nil {
		types := scalarTypes{}
		reshape, err := types.match(c, stored)
		if err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
		values := f.parquet.Values(stored, f.scan(ctx, rows, c.Width), types.convert)
		defer values.Close()
		read = func(row int64) (any, error) {
			value, err := values.Read(row)
			return reshape(value), err
		}
	}
	for row := range f.positions(rows) {
		value, err := read(int64(row))
		if err != nil {
			return fmt.Errorf("row %d of column %q: %w", row, c.Name, err)
		}
		if err := visit(row, value); err != nil {
			return err
		}
	}
	return nil
}

// storedAs returns what a file's bytes mean in a table. The table supplies the
// annotation that a file lacks, and overrules one that it doesn't have itself.
func storedAs(file, table parquetfile.Type) parquetfile.Type {
	bare := file.Kind == parquetfile.Bytes
	switch table.Kind {
	case parquetfile.Bytes:
		return table
	case parquetfile.String:
		if bare || file.Kind == parquetfile.JSON {
			return table
		}
	case parquetfile.UUID:
		if bare && file.Size == len(uuid.UUID{}) {
			return table
		} else if bare {
			file.Kind = parquetfile.String // as Avro stores it
		}
	case parquetfile.Decimal: // A bare integer is from before a promotion, and so isn't scaled.
		if bare {
			return table
		}
	case parquetfile.Date, parquetfile.Time, parquetfile.Timestamp:
		if file.Kind == parquetfile.Int {
			return table
		}
	case parquetfile.Int:
		if file.Integer && file.Kind != parquetfile.Uint && file.Kind != parquetfile.Decimal {
			return table
		}
	}
	return file
}

// cast returns a stored value as a value of the table's type, which it may have
// been promoted to since the file was written.
func cast(stored parquetfile.Type, b []byte, table parquetfile.Type) any {
	value := stored.Decode(b)
	switch v := value.(type) {
	case []byte:
		return hex.EncodeToString(v)
	case json.RawMessage:
		return string(v)
	case float32:
		if table.Kind == parquetfile.String || table.Kind == parquetfile.Decimal {
			return fromText(javaText(float64(v), 32), table)
		}
		return float64(v)
	case float64:
		switch {
		case table.Kind == parquetfile.String || table.Kind == parquetfile.Decimal:
			return fromText(javaText(v, 64), table)
		case table.Kind == parquetfile.Float && table.Size == 4:
			return float64(float32(v))
		}
	case int64:
		return fromInteger(v, stored, table)
	case uint64:
		return fromText(json.Number(strconv.FormatUint(v, 10)), table)
	case json.Number:
		if stored.Kind != table.Kind || stored.Scale != table.Scale {
			return fromText(v, table)
		}
	case string:
		if stored.Kind == parquetfile.String && table.Kind != parquetfile.String {
			return fromText(v, table)
		} else if table.Kind == parquetfile.Timestamp && stored.Tick < table.Tick {
			return toTimestamp(v, table.Tick)
		}
	}
	return value
}

func fromInteger(n int64, stored, table parquetfile.Type) any {
	switch {
	case table.Kind == parquetfile.Time && stored.Tick > 0:
		return int64(time.Duration(n) * stored.Tick / table.Tick)
	case table.Kind == parquetfile.Float && table.Size == 4:
		return float64(float32(n))
	case table.Kind == parquetfile.Float:
		return float64(n)
	case table.Kind == parquetfile.String || table.Kind == parquetfile.Decimal:
		return fromText(strconv.FormatInt(n, 10), table)
	}
	return n
}

// toTimestamp converts a date, or a timestamp with finer ticks.
func toTimestamp(text string, tick time.Duration) string {
	if !strings.Contains(text, "T") {
		return text + "T00:00:00Z"
	}
	if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return at.Truncate(tick).Format(time.RFC3339Nano)
	}
	return text
}

// fromText leaves alone a text that the table's type can't be read from.
func fromText[T string | json.Number](text T, table parquetfile.Type) any {
	switch table.Kind {
	case parquetfile.String:
		return string(text)
	case parquetfile.UUID:
		if id, err := uuid.Parse(string(text)); err == nil {
			return id.String()
		}
	case parquetfile.Int:
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return n
		}
	case parquetfile.Decimal:
		if n, ok := new(big.Rat).SetString(string(text)); ok {
			return json.Number(n.FloatString(table.Scale))
		}
	}
	return text
}

// javaText prints a float as Java does, and so as Hudi does when its column becomes a string.
func javaText(v float64, bits int) string {
	form := byte('f')
	if size := math.Abs(v); size != 0 && (size < 1e-3 || size >= 1e7) {
		form = 'E'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(v, form, -1, bits), "E")
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return strings.NewReplacer("+", "", "Inf", "Infinity").Replace(digits)
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if power, _ := strconv.Atoi(exponent); scientific {
		return digits + "E" + strconv.Itoa(power)
	}
	return digits
}
