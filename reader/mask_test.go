package reader

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/segment"
)

// A mask finds its slots' rows in the tails, or in a list that segments with fields have. It often gets the memory
// of one that the segment has forgotten, but never of one that is in use.
func TestMasksHoldJustTheSlotsThatMatch(t *testing.T) {
	const rows, nullField = 3000, "\x01a\x00"
	for _, test := range []struct {
		coarse codec.Coarse
		fields string
	}{{codec.Nitrox2, ""}, {codec.Nitrox2, nullField}, {codec.RaBitQ, ""}} {
		random := seeded(t, 4)
		spec := codec.Spec{Dim: dim, Metric: codec.L2, Precision: codec.Float32, Coarse: test.coarse}
		schema, s := buildWith(t, spec, []byte(test.fields), rows, func() []float32 { return normal(random) })
		column := s.Dense(schema.Columns[0].ID)
		var inUse []func()
		for i := range 45 {
			var ids []string
			want := make([]uint16, column.Slots/simd.BlockSlots)
			for _, n := range random.Perm(rows)[:[]int{1, rows / 100, rows / 15, rows / 5, rows - i}[i%5]] {
				ids = append(ids, fmt.Sprint(n))
				row, _ := s.Find(fmt.Sprint(n))
				for _, slot := range column.RowSlots(row) {
					want[slot/simd.BlockSlots] |= 1 << (slot % simd.BlockSlots)
				}
			}
			match := must(s.Match(t.Context(), schema, filter.IDs(ids...)))
			check := func() { wantMask(t, s.SlotMask(t.Context(), match, column), column, want) }
			if i%7 == 0 {
				s.SlotMask(t.Context(), match, column)
				inUse = append(inUse, check)
				continue
			}
			check()
			match.Release()
		}
		for _, check := range inUse {
			check()
		}
	}
}

func wantMask(t *testing.T, mask *segment.SlotMask, column *segment.Dense, want []uint16) {
	var searches sync.WaitGroup
	for search := range 3 {
		searches.Go(func() {
			mask.Expect([]uint32{uint32(search), 5, 9})
			for i, cell := range column.Cells {
				if got, want := mask.Of(&cell), want[cell.FirstBlock:][:cell.Blocks()]; !slices.Equal(got, want) {
					t.Errorf("cell %d has the mask %x, want %x", i, got, want)
				}
			}
		})
	}
	searches.Wait()
}
