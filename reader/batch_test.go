package reader

import (
	"slices"
	"testing"

	"github.com/segivf/segivf/segment"
)

func TestFewerSearchesWaitOverMoreCells(t *testing.T) {
	for _, c := range []struct{ segments, cells, want int }{
		{0, 0, 256},
		{1, 2000, 256},
		{1, 25_000, 20},
		{10, 25_000, 2},
		{100, 25_000, 1},
	} {
		columns := []*segment.Column{{Cells: make([]segment.Cell, c.cells)}, nil, {Cells: make([]segment.Cell, c.cells/2)}}
		members := slices.Repeat([]segment.Member{{Segment: &segment.Segment{Columns: columns}}}, c.segments)
		if got := (Reader{State: &segment.State{Members: members}}).groupSize(); got != c.want {
			t.Errorf("%d segments of %d cells: a group of %d, want %d", c.segments, c.cells, got, c.want)
		}
	}
}
