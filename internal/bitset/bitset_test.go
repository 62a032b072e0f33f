package bitset

import (
	"slices"
	"testing"
)

func TestSet(t *testing.T) {
	rows, s := []int{0, 1, 63, 64, 127, 192}, make(Set, Words(193))
	for _, row := range append(rows, 63) {
		s.Add(row)
	}
	if got := slices.Collect(s.All()); !slices.Equal(got, rows) || s.Count() != len(rows) || Words(192) != 3 {
		t.Errorf("the set has %d rows, %v", s.Count(), got)
	}
	for row := range 400 {
		if s.Has(row) != slices.Contains(rows, row) || Set(nil).Has(row) {
			t.Errorf("Has(%d) is wrong", row)
		}
	}
	for range s.All() {
		break // the runtime panics if All goes on
	}
}
