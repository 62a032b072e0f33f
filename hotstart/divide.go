package hotstart

import (
	"container/heap"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
)

const (
	// flatCells is the most cells that one run of Lloyd's algorithm makes from nothing.
	flatCells = 96
	// groupRows is the number of rows that train each group of the upper level.
	groupRows = 128
)

// divide clusters a sample into at most the given number of cells. For many, it makes groups first,
// and then gives each its share of the cells.
func divide(j job, s *sample, cells, rounds int) (Table, error) {
	if cells <= flatCells {
		l, err := runLloyd(j, s, pick(s, cells), ranking{}, rounds)
		if err != nil {
			return Table{}, err
		}
		return l.occupied(), nil
	}
	groups := min(int(math.Sqrt(float64(cells))), flatCells)
	upper, err := runLloyd(j, s.subset(strata(groups*groupRows, s.len()), nil), pick(s, groups), ranking{}, rounds)
	if err != nil {
		return Table{}, err
	}
	l, err := runLloyd(j, s, upper.occupied(), ranking{}, 1)
	if err != nil {
		return Table{}, err
	}
	// The cap ends the recursion when one group holds nearly every row, as copies make it.
	shares := apportion(&l.members, l.table.Cells(), cells, 1, cells/2)
	return split(j, s, l.table, &l.members, shares, rounds)
}

// pick returns up to n distinct rows as a table.
func pick(s *sample, n int) Table {
	size := s.points.Dim + 4
	table := Table{Dim: s.points.Dim, Records: make([]byte, 0, n*size)}
	seen := make(map[uint64]bool, n)
	spare := make([]byte, size)
	try := func(i int) {
		record := s.record(i, spare)
		if hash := xxhash.Sum64(record); !seen[hash] {
			seen[hash] = true
			table.Records = append(table.Records, record...)
		}
	}
	for _, i := range strata(n, s.len()) {
		try(int(i))
	}
	for i := 0; i < s.len() && len(seen) < n; i++ {
		try(i)
	}
	return table
}

// apportion shares total cells among groups so that the largest cell is as small as may be. A group
// of fewer than least rows gets none, and no group more than most.
func apportion(members *buckets, groups, total, least, most int) []int {
	q := &queue{members: members, shares: make([]int, groups)}
	for group := range groups {
		if len(members.of(group)) >= least {
			q.shares[group] = 1
			q.groups = append(q.groups, group)
			total--
		}
	}
	heap.Init(q)
	for total > 0 && q.Len() > 0 {
		if group := q.groups[0]; q.shares[group] < min(most, len(members.of(group))) {
			q.shares[group]++
			total--
			heap.Fix(q, 0)
		} else {
			heap.Pop(q)
		}
	}
	return q.shares
}

// queue is a heap of groups, led by the one whose cells are largest.
type queue struct {
	members        *buckets
	groups, shares []int
}

func (q *queue) Len() int      { return len(q.groups) }
func (q *queue) Swap(a, b int) { q.groups[a], q.groups[b] = q.groups[b], q.groups[a] }
func (q *queue) Push(x any)    { q.groups = append(q.groups, x.(int)) }

func (q *queue) Less(a, b int) bool {
	a, b = q.groups[a], q.groups[b]
	return len(q.members.of(a))*(2*q.shares[b]+1) > len(q.members.of(b))*(2*q.shares[a]+1)
}

func (q *queue) Pop() any {
	last := q.groups[len(q.groups)-1]
	q.groups = q.groups[:len(q.groups)-1]
	return last
}

// split returns a table in which each group has become its share of cells. A group with a share of
// one keeps its centroid, if old has one for it.
func split(j job, s *sample, old Table, members *buckets, shares []int, rounds int) (Table, error) {
	parts := make([][]byte, len(shares))
	err := j.each(len(shares), 1, func(d *desk, group, _ int) error {
		if shares[group] == 1 && group < old.Cells() {
			parts[group] = old.record(group)
		} else if shares[group] > 0 {
			var room []byte
			// The desk has room for one part, so the parts of a part read their rows.
			if size := len(members.of(group)) * (old.Dim + 4); size <= j.room && !j.nested {
				d.part = resize(d.part, size)
				room = d.part
			}
			part, err := divide(j.alone(d), s.subset(members.of(group), room), shares[group], rounds)
			parts[group] = part.Records
			return err
		}
		return nil
	})
	return Table{Dim: old.Dim, Records: slices.Concat(parts...)}, err
}
