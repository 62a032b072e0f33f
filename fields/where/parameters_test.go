package where

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf/fields/filter"
)

func TestParameters(t *testing.T) {
	const hostile = "x' or b = ? or 'y"
	day := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		text   string
		values []any
		want   filter.Filter
	}{
		{"a=?", []any{hostile}, filter.Eq("a", hostile)},
		{"a = '?' and b = ?", []any{2}, Parse("a = '?' and b = 2")},
		{"a = ?", []any{"2024-05-01"}, filter.Eq("a", "2024-05-01")},
		{"a >= ?", []any{day}, Parse("a >= '2024-05-01'")},
		{"a between ? and ?", []any{1, 2.5}, Parse("a between 1 and 2.5")},
		{"a in ?", []any{[]int{1, 2}}, Parse("a in (1, 2)")},
		{"a not in (?, 3, ?)", []any{[]any{1, "x"}, true}, Parse("a not in (1, 'x', 3, true)")},
		{"a in ?", []any{[]string{}}, filter.In("a")},
		{"a like ?", []any{"x%"}, Parse("a like 'x%'")},
		{"a match any ?", []any{hostile}, filter.HasWords("a", hostile, filter.AnyWord)},
		{"id() = ?", []any{uint64(math.MaxUint64)}, filter.IDs("18446744073709551615")},
		{"id() in ?", []any{[]any{json.Number("7"), "007"}}, filter.IDs("7", "007")},
		{"a=:x or b in:x", []any{map[string]any{"x": 1, "unused": 3}}, Parse("a=1 or b in (1)")},
	} {
		if got := Parse(c.text, c.values...); got.Err() != nil || got.Key() != c.want.Key() {
			t.Errorf("%s with %v is misread (error: %v)", c.text, c.values, got.Err())
		}
	}
}

func TestBadParameters(t *testing.T) {
	for _, c := range []struct {
		text   string
		values []any
		want   string
	}{
		{"a = ? and b = ?", []any{1}, "position 15: no value was given for ?"},
		{"a = ?", []any{1, 2}, "has 1 ?, but got 2 values"},
		{"a = :x", []any{map[string]any{"y": 1}}, "no value was given for :x"},
		{"a = :x", []any{1}, "no value was given for :x"},
		{"a = ?", []any{nil}, "IS NULL"},
		{"a in ?", []any{[]any{1, nil}}, "IS NULL"},
		{"a = ?", []any{[]int{1}}, "only IN takes a list"},
		{"a < ?", []any{math.NaN()}, "not a finite number"},
		{"a like ?", []any{1}, "needs a string"},
		{"id() = ?", []any{1.5}, "an id is a string or an integer"},
		{"? = 1", []any{"a"}, "expected a field name"},
	} {
		if err := Parse(c.text, c.values...).Err(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %v: got the error %v, want %q", c.text, c.values, err, c.want)
		}
	}
}
