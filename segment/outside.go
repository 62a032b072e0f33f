package segment

import (
	"context"

	"github.com/segivf/segivf/internal/bitset"
)

// Outside holds the vectors of a state's one dense column, when the segments have only the rest of their rows.
// A set keeps a reference on it. Package reader asks it to search, too.
type Outside interface {
	// Vector returns a copy of that of a live row that has one.
	Vector(ctx context.Context, member, row int) ([]float32, error)
	Retain()
	Release()
}

// SetPresent says which rows have a vector in a column that lies outside. Call it before the segment is shared.
func (s *Segment) SetPresent(column ID, rows bitset.Set) { s.present[column] = rows }

// Vector returns a copy of a row's vector in a dense column, in which it has one. Call it under Guard.
func (s *State) Vector(ctx context.Context, column ID, member, row int) ([]float32, error) {
	if s.Outside != nil {
		return s.Outside.Vector(ctx, member, row)
	}
	return s.Members[member].Dense(column).Decode(row), nil
}
