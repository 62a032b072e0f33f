package vecfile

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/segivf/segivf/parquetfile"
)

// parquetField converts a scalar to a value that a field can hold.
func parquetField(c *parquetfile.Column, b []byte) any {
	switch v := c.Decode(b).(type) {
	case float32:
		return finite(widen(v))
	case float64:
		return finite(v)
	case json.Number:
		if number, err := fieldNumber(string(v)); err == nil {
			return number
		}
		return string(v)
	case json.RawMessage:
		if value, err := jsonField(v); err == nil {
			return value
		}
		return bytesField(v)
	case []byte:
		return bytesField(v)
	case string:
		if !utf8.ValidString(v) {
			return bytesField(b)
		}
		return v
	default:
		return v
	}
}

// unpacking is parquetField for a column that is packed with these floats, if they are valid.
func unpacking(floats element) func(*parquetfile.Column, []byte) any {
	if !floats.valid() {
		return parquetField
	}
	float := &parquetfile.Column{Type: parquetfile.Type{Kind: parquetfile.Float}}
	return func(_ *parquetfile.Column, b []byte) any {
		list := make([]any, len(b)/floats.size)
		for i := range list {
			list[i] = parquetField(float, b[i*floats.size:][:floats.size])
		}
		return list
	}
}

func bytesField(b []byte) string {
	if utf8.Valid(b) {
		return string(b)
	}
	return base64.StdEncoding.EncodeToString(b)
}

// widen returns the float64 that prints as v does, so that a filter on 0.1
// matches a float32 0.1. A whole number, which may be an id, stays exact.
func widen(v float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(v), 'g', -1, 32), 64) // its own output always parses
	if float32(wide) != v || wide == math.Trunc(wide) && math.Abs(wide) <= 1<<53 {
		return float64(v)
	}
	return wide
}

// finite turns NaN, which is pandas' missing value, and infinities into null.
func finite(v float64) any {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return v
}
