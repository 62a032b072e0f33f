package fieldindex

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
)

// Source is a segment, as Select reads it.
type Source interface {
	Rows() int
	ID(row int) []byte
	Find(id string) (row int, ok bool)
	Fields(row int) []byte
	// Presence is the bitset of the rows that have a vector in the column, or nil if none has.
	Presence(column string) []uint64
	// FieldIndex is what Write wrote for these rows.
	FieldIndex() []byte
}

// A Fetcher is a Source whose rows may lie far away, and are best asked for together.
type Fetcher interface {
	// ExpectRows precedes the reading of some rows' fields, and maybe their ids.
	ExpectRows(rows []uint64, withIDs bool)
	// ExpectIDs precedes a Find of each.
	ExpectIDs(ids []string)
}

// Select returns a new bitset of exactly the rows for which f.Matches is true, deleted or not.
// It fails with f's own error, the context's, or ErrDamaged.
func Select(ctx context.Context, f filter.Filter, source Source) ([]uint64, error) {
	return SelectInto(ctx, nil, f, source)
}

// SelectInto is Select, in the memory of room if that is large enough.
func SelectInto(ctx context.Context, room []uint64, f filter.Filter, source Source) ([]uint64, error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	spare := spareSets.Get().(*[]bitset.Set)
	s := &selection{ctx: ctx, source: source, spare: *spare}
	defer func() {
		*spare = s.spare
		spareSets.Put(spare)
	}()
	rows := source.Rows()
	if err := s.index.open(source.FieldIndex(), rows); err != nil {
		return nil, err
	}
	set := bitset.Set(slices.Grow(room[:0], bitset.Words(rows))[:bitset.Words(rows)])
	fill(set)
	if rows%64 != 0 {
		set[len(set)-1] = 1<<(rows%64) - 1
	}
	s.narrow(f.Root(), set)
	if s.index.damaged {
		return nil, ErrDamaged
	}
	if err := cmp.Or(ctx.Err(), s.err); err != nil {
		return nil, err
	}
	return set, nil
}

// spareSets keeps working sets between calls, since allocating one costs more than a narrow lookup does.
var spareSets = sync.Pool{New: func() any { return new([]bitset.Set) }}

// selection is one call of Select. Once the context ends its sets mean nothing.
type selection struct {
	ctx    context.Context
	source Source
	index  index
	spare  []bitset.Set
	err    error // the first from the source's Texts
}

// rowsPerVerify is about how many rows a pass over a bitset covers in the time that one row takes to evaluate.
const rowsPerVerify = 4096

// narrow removes from set the rows that don't meet n. Passing on only the rows still in question is what keeps
// conditions that the index can't answer from reading the others.
func (s *selection) narrow(n *filter.Node, set bitset.Set) {
	switch {
	case s.ctx.Err() != nil:
	case atMost(set, s.index.rows/rowsPerVerify):
		s.verify(n, set)
	case n.IsAnd():
		for _, child := range n.Children {
			s.narrow(child, set)
		}
	case n.Op == filter.OpAtLeast:
		s.atLeast(n, set)
	case n.Op == filter.OpNot:
		matches := s.clone(set)
		s.narrow(n.Children[0], matches)
		subtract(set, matches)
		s.release(matches)
	case n.Op == filter.OpHasVector:
		intersect(set, s.source.Presence(n.Names[0]))
	case n.Op == filter.OpWords:
		intersect(set, s.words(n))
	case n.Phrase != nil:
		s.phrase(n, set)
	case n.Op == filter.OpIDs:
		s.ids(n, set)
	case n.Op == filter.OpIDTest:
		s.testIDs(n, set)
	case n.Op == filter.OpPlace:
		s.narrow(hoist(nil, n), set)
		s.verify(n, set)
	case n.Op == filter.OpNested:
		if implied := hoist(n.Steps, n.Children[0]); implied != nil {
			s.narrow(implied, set)
		}
		s.lookUp(n, set)
	default:
		s.lookUp(n, set)
	}
}

// atLeast counts, for all rows at once, the children that hold. Bit i of each row's counter lies in digits[i], and the
// counters start so that the last match needed carries out of them. An Or thus needs no digits.
func (s *selection) atLeast(n *filter.Node, set bitset.Set) {
	digits := make([]bitset.Set, bits.Len(uint(n.Min-1)))
	for i := range digits {
		digits[i] = s.empty()
		if -n.Min>>i&1 != 0 {
			fill(digits[i])
		}
	}
	short, carry := s.clone(set), s.take()
	for _, child := range n.Children {
		copy(carry, short)
		s.narrow(child, carry)
		for _, digit := range digits {
			for i, word := range digit {
				digit[i], carry[i] = word^carry[i], word&carry[i]
			}
		}
		subtract(short, carry)
	}
	subtract(set, short)
	s.release(short, carry)
	s.release(digits...)
}

func (s *selection) ids(n *filter.Node, set bitset.Set) {
	if atMost(set, len(n.Names)) {
		s.verify(n, set)
		return
	}
	if far, ok := s.source.(Fetcher); ok {
		far.ExpectIDs(n.Names)
	}
	found := s.empty()
	for _, id := range n.Names {
		if row, ok := s.source.Find(id); ok {
			found.Add(row)
		}
	}
	intersect(set, found)
	s.release(found)
}

func (s *selection) testIDs(n *filter.Node, set bitset.Set) {
	if whole, ok := s.source.(filter.Segment); ok && n.Select != nil {
		intersect(set, n.Select(whole))
	} else {
		s.verify(n, set)
	}
}

// hoist returns a condition that a row must meet if an object that steps reach in it meets n, or nil if it knows none.
func hoist(steps []filter.Step, n *filter.Node) *filter.Node {
	switch n.Op {
	case filter.OpIn, filter.OpExcept, filter.OpText:
		return &filter.Node{Op: n.Op, Steps: slices.Concat(steps, n.Steps), Spans: n.Spans, Text: n.Text}
	case filter.OpNested:
		return hoist(slices.Concat(steps, n.Steps), n.Children[0])
	case filter.OpPlace:
		return hoist(slices.Concat(steps, n.Steps), n.Box)
	case filter.OpAtLeast:
		implied := &filter.Node{Op: filter.OpAtLeast, Min: n.Min}
		for _, child := range n.Children {
			if hoisted := hoist(steps, child); hoisted != nil {
				implied.Children = append(implied.Children, hoisted)
			} else {
				implied.Min--
			}
		}
		if implied.Min > 0 {
			return implied
		}
	}
	return nil
}

// verify narrows set by evaluating each of its rows.
func (s *selection) verify(n *filter.Node, set bitset.Set) {
	var row, seen int
	r := filter.Row{HasVector: func(column string) bool { return bitset.Set(s.source.Presence(column)).Has(row) }}
	r.HasWords = s.wordsOf(&row)
	needsID := n.NeedsRow()
	if far, ok := s.source.(Fetcher); ok {
		far.ExpectRows(set, needsID)
	}
	for row = range set.All() {
		seen++
		if seen%checkEvery == 0 && s.ctx.Err() != nil {
			return
		}
		r.Fields = s.source.Fields(row)
		if needsID {
			r.ID = s.source.ID(row)
		}
		if !n.Matches(r) {
			set[row/64] &^= 1 << (row % 64)
		}
	}
}

// take returns a set with any contents.
func (s *selection) take() bitset.Set {
	var set bitset.Set
	if last := len(s.spare) - 1; last >= 0 {
		set, s.spare = s.spare[last], s.spare[:last]
	}
	words := bitset.Words(s.index.rows)
	return slices.Grow(set[:0], words)[:words]
}

func (s *selection) release(sets ...bitset.Set) { s.spare = append(s.spare, sets...) }

func (s *selection) empty() bitset.Set {
	set := s.take()
	clear(set)
	return set
}

func (s *selection) clone(set bitset.Set) bitset.Set { return append(s.take()[:0], set...) }

func fill(set bitset.Set) {
	for filled := copy(set, []uint64{^uint64(0)}); filled < len(set); {
		filled += copy(set[filled:], set[:filled])
	}
}

// intersect keeps in set the rows of other, which may be shorter.
func intersect(set, other bitset.Set) {
	other = other[:min(len(set), len(other))]
	for i, word := range other {
		set[i] &= word
	}
	clear(set[len(other):])
}

func subtract(set, other bitset.Set) {
	for i, word := range other[:len(set)] {
		set[i] &^= word
	}
}

// atMost reports whether set has no more than limit rows.
func atMost(set bitset.Set, limit int) bool {
	for _, word := range set {
		limit -= bits.OnesCount64(word)
		if limit < 0 {
			return false
		}
	}
	return true
}
