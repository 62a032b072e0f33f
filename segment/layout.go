package segment

import (
	"cmp"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
)

// Layout shapes the cells of new segments. The root package's Layout documents the fields.
type Layout struct {
	CellFactor  float64 `json:"cellFactor"`
	Spill       int     `json:"spill"`
	SpillMargin float64 `json:"spillMargin"`
}

// Or fills the zero fields of l from other.
func (l Layout) Or(other Layout) Layout {
	return Layout{
		CellFactor:  cmp.Or(l.CellFactor, other.CellFactor),
		Spill:       cmp.Or(l.Spill, other.Spill),
		SpillMargin: cmp.Or(l.SpillMargin, other.SpillMargin),
	}
}

// OrDefault fills the zero fields with their defaults.
func (l Layout) OrDefault() Layout { return l.Or(Layout{CellFactor: 8, Spill: 1}) }

// For is OrDefault for a column of one precision. Int6 is chosen for its size, so by default it has no spill,
// and half the cells, which leaves each with as many slots.
func (l Layout) For(p codec.Precision) Layout {
	if p == codec.Int6 {
		l = l.Or(Layout{CellFactor: 4, Spill: -1})
	}
	return l.OrDefault()
}

// Validate refuses values out of range.
func (l Layout) Validate() error {
	switch {
	case !(l.CellFactor >= 0 && l.CellFactor <= 64):
		return errs.Invalid("CellFactor %v is outside 0 to 64", l.CellFactor)
	case l.Spill < -1 || l.Spill > MaxCopies:
		return errs.Invalid("Spill %d is outside -1 to %d", l.Spill, MaxCopies)
	case l.SpillMargin != 0 && !(l.SpillMargin >= 1 && l.SpillMargin <= 1e6):
		return errs.Invalid("SpillMargin %v is neither 0 nor from 1 to 1e6", l.SpillMargin)
	}
	return nil
}
