package segment

import (
	"context"
	"slices"
	"testing"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
)

// listed is a column that has only a table of fingerprints, in which each row has a vector.
type listed struct {
	table fingerprints
	dense Dense
}

func newListed(rows int) *listed {
	l := &listed{table: fingerprints{entries: make([]uint32, fingerprintEntries(rows)), rowMask: rowMask(rows)}}
	l.dense.fingerprints = func() fingerprints { return l.table }
	l.dense.Present = make(bitset.Set, (rows+63)/64)
	for row := range rows {
		l.dense.Present.Add(row)
	}
	return l
}

// vectorOf returns one of many distinct vectors, and fingerprintOf the fingerprint of its record.
func vectorOf(n int) []float32 { return []float32{float32(n), 1, 2, 3} }

func fingerprintOf(n int) codec.Fingerprint { return centred(0.5).Fingerprint(bytesOf(vectorOf(n))) }

// twins appends the rows that a query for vector n finds.
func (l *listed) twins(t *testing.T, rows []uint32, n int) []uint32 {
	var q codec.Query
	ok(t, q.Prepare(centred(0.5), vectorOf(n)))
	return l.dense.Twins(context.Background(), rows, &q, vectorOf(n))
}

func TestFingerprintsFindEachRowAndNoOther(t *testing.T) {
	for _, rows := range []int{1, 2, 3, 63, 64, 255, 256, 1000} { // on both sides of a change in the rows' bits
		l := newListed(rows)
		for row := range rows {
			l.table.add(fingerprintOf(row), uint32(row))
		}
		for n := range 2 * rows {
			want := []uint32{77} // Twins appends
			if n < rows {
				want = append(want, uint32(n))
			}
			if got := l.twins(t, []uint32{77}, n); !slices.Equal(got, want) {
				t.Fatalf("among %d rows, vector %d finds %v, want %v", rows, n, got, want)
			}
		}
	}
}

func TestFingerprintsGoOnAtTheStartOfTheTable(t *testing.T) {
	l, n := newListed(3), 0
	for ; ; n++ {
		if at, _ := l.table.home(fingerprintOf(n)); at == len(l.table.entries)-1 {
			break
		}
	}
	for row := range uint32(3) {
		l.table.add(fingerprintOf(n), row)
	}
	if got := l.twins(t, nil, n); !slices.Equal(got, []uint32{0, 1, 2}) {
		t.Errorf("found %v in %x", got, l.table.entries)
	}
}

func TestManyCopiesTakeFewFingerprints(t *testing.T) {
	const rows, copied, other = 1000, 0, 1
	l := newListed(rows)
	for row := range uint32(rows - 1) {
		l.table.add(fingerprintOf(copied), row)
	}
	l.table.add(fingerprintOf(other), rows-1)
	if got := l.twins(t, nil, copied); len(got) != mostTwins {
		t.Errorf("the copies are listed as %v", got)
	}
	if got := l.twins(t, nil, other); !slices.Equal(got, []uint32{rows - 1}) {
		t.Errorf("the other vector finds %v", got)
	}
}

// The table is full, and its entries have the query's tag with every possible row.
func TestDamagedFingerprintsNameOnlyRowsWithVectors(t *testing.T) {
	const rows = 64
	l := newListed(rows)
	l.dense.Present[0] &^= 1 << 5
	_, tag := l.table.home(fingerprintOf(0))
	l.table.entries = nil
	for low := range l.table.rowMask + 1 {
		l.table.entries = append(l.table.entries, tag|low)
	}
	got := l.twins(t, nil, 0)
	if len(got) != rows-1 || slices.Contains(got, 5) || slices.Max(got) != rows-1 {
		t.Errorf("found %v", got)
	}

	l.table.entries = []uint32{}
	if got := l.twins(t, nil, 0); got != nil {
		t.Errorf("an empty table gives %v", got)
	}
}
