package postings

import (
	"bytes"
	"context"
)

// Verify reads the whole index, and reports the first thing in it that Write cannot have written.
func (x *Index) Verify(ctx context.Context) error {
	if totalsOf(x.lengths) != x.totals {
		return x.damaged("total of lengths")
	}
	d, c := &dictionary{x: x}, &cursor{}
	var previous []byte
	for terms := 0; d.next(); terms++ {
		if terms%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if bytes.Compare(previous, d.term()) >= 0 || d.group != terms/groupSize+1 ||
			terms%groupSize == 0 && x.groups[d.group-1].key != keyOf(d.term()) {
			return x.damaged("order of terms")
		}
		previous = append(previous[:0], d.term()...)
		c.open(x, d.list)
		if err := c.verify(); err != nil {
			return err
		}
	}
	return d.err()
}

func (c *cursor) verify() error {
	x, offset := c.x, c.x.lengthOffset()
	for ; c.decode(); c.step(c.block + 1) {
		peak := c.skips[c.block].peak
		for at, row := range c.rows[:c.n] {
			strength := strength(x.kind, c.value(at), x.lengths[row], offset)
			if x.lengths[row] == 0 || !(strength <= peak && peak <= c.list.peak && strength <= MaxWeight) {
				return x.damaged("bound on scores")
			}
		}
		if x.kind == Text {
			c.steps(0)
		}
	}
	return c.err()
}
