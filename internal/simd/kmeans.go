package simd

import (
	"math"
	"unsafe"
)

// The kernels in this file cluster records: int8 values, in a multiple of 16 and never -128, and
// then a float32 scale. The score of a row x for a centroid c is x·c - |c|²/2, so the nearest
// centroid scores highest, and the squared distance is |x|² - 2*score.

const (
	// TileRows is the number of rows that a Tile ranks at once.
	TileRows = 16
	// MaxKeep is the most cells that a Tile keeps for a row.
	MaxKeep = 32
	// NoCell fills the places of a ranking that no cell has taken.
	NoCell = math.MaxUint32

	tileCells = 8 // the assembly takes cells in multiples of this
)

// centroid is what the kernels need of one cell. The assembly knows its layout.
type centroid struct {
	record *byte
	scale  float32
	half   float32 // |c|²/2
	offset int32   // -128 * Σ values, which undoes the bias of rows made unsigned
	_      [3]int32
}

// Centroids is a table of records made ready for scoring. It is safe for concurrent use.
type Centroids struct {
	dim   int
	cells []centroid // and one more, which pads a list and never wins
	all   []uint32
}

// NewCentroids prepares records of dim values each, which it keeps and never modifies.
func NewCentroids(dim int, records []byte) *Centroids {
	n := len(records) / (dim + 4)
	c := &Centroids{dim: dim, cells: make([]centroid, n+1), all: make([]uint32, n)}
	ones := make([]byte, dim+4)
	for i := range dim {
		ones[i] = 1
	}
	for i := range n {
		record := records[i*(dim+4):][:dim+4]
		c.all[i] = uint32(i)
		c.cells[i] = centroid{
			record: &record[0],
			scale:  floatAt(record, dim),
			half:   float32(RecordDot(record, record) / 2),
			offset: -128 * valueDot(record, ones),
		}
	}
	c.cells[n] = centroid{record: &ones[0], half: float32(math.Inf(1))}
	return c
}

// Len returns the number of cells.
func (c *Centroids) Len() int { return len(c.all) }

// All lists every cell in order. The caller must not modify it.
func (c *Centroids) All() []uint32 { return c.all }

// Record returns a cell's record. The caller must not modify it.
func (c *Centroids) Record(cell uint32) []byte { return unsafe.Slice(c.cells[cell].record, c.dim+4) }

// Square returns the squared length of a cell's centroid.
func (c *Centroids) Square(cell uint32) float32 { return 2 * c.cells[cell].half }

// Scores sets dst[i] to one row's score for cells[i], exactly as a Tile computes it.
func (c *Centroids) Scores(dst []float32, row []byte, cells []uint32) {
	var (
		records [MaxKeep]*byte
		dots    [MaxKeep]int32
	)
	scale := floatAt(row, c.dim)
	for len(cells) > 0 {
		n := min(len(cells), MaxKeep)
		for i, cell := range cells[:n] {
			records[i] = c.cells[cell].record
		}
		ByteDots(dots[:n], RecordValues(row), records[:n])
		for i, cell := range cells[:n] {
			dst[i] = c.cells[cell].score(dots[i], scale)
		}
		dst, cells = dst[n:], cells[n:]
	}
}

// score multiplies by one scale at a time, since the product of two may underflow.
func (c *centroid) score(dot int32, rowScale float32) float32 {
	return float32(float32(float32(dot)*c.scale)*rowScale) - c.half
}

// RecordValues returns the values of a record, in its memory.
func RecordValues(record []byte) []int8 {
	return unsafe.Slice((*int8)(unsafe.Pointer(&record[0])), len(record)-4)
}

func valueDot(a, b []byte) int32 {
	var dot [1]int32
	ByteDots(dot[:], RecordValues(a), []*byte{&b[:len(a)][0]})
	return dot[0]
}

// RecordDot returns the dot product of the vectors in two records of one size.
func RecordDot(a, b []byte) float64 {
	dim := len(a) - 4
	return float64(float64(floatAt(a, dim)) * float64(floatAt(b, dim)) * float64(valueDot(a, b)))
}

// AddRecord adds the vector in a record to sum.
func AddRecord(sum []float32, record []byte) {
	scale := floatAt(record, len(sum))
	if addRecordFast(sum, record, scale) {
		return
	}
	for i := range sum {
		sum[i] += float32(float32(int8(record[i])) * scale)
	}
}

// Tile finds the best cells for up to TileRows rows. Each row has a lane of the vector registers
// to itself, so the product needs no horizontal sum, the selection is fused with it, and the
// cells may be any list. The zero value is ready for Load.
type Tile struct {
	// Scores[i][r] and Cells[i][r] are the i-th best of row r. A caller may set them after Load,
	// to go on with an earlier ranking. Of equal scores, the one seen first is ahead.
	Scores [MaxKeep][TileRows]float32
	Cells  [MaxKeep][TileRows]uint32

	scales  [TileRows]float32
	rows    [TileRows]*byte
	columns []byte // for the assembly: four values of each row in turn
	n, keep int
}

// Load takes 1 to TileRows records of one size, and starts an empty ranking of keep cells for
// each. The records must stay unchanged until the last call of Rank.
func (t *Tile) Load(rows [][]byte, keep int) {
	dim := len(rows[0]) - 4
	t.n, t.keep = len(rows), keep
	for r := range TileRows {
		// Spare lanes repeat a row, so that they start no insertion of their own.
		row := rows[min(r, len(rows)-1)]
		t.rows[r], t.scales[r] = &row[0], floatAt(row, dim)
		t.Scores[0][r], t.Cells[0][r] = float32(math.Inf(-1)), NoCell
	}
	for i := 1; i < keep; i++ {
		t.Scores[i], t.Cells[i] = t.Scores[0], t.Cells[0]
	}
	if cap(t.columns) < TileRows*dim {
		t.columns = alignedBytes(TileRows * dim)
	}
	t.columns = t.columns[:TileRows*dim]
	t.transposeFast()
}

func alignedBytes(n int) []byte {
	b := make([]byte, n+63)
	return b[-uintptr(unsafe.Pointer(&b[0]))&63:][:n]
}

// Rank enters the given cells in the ranking of each row. The caller vouches that they are cells
// of c, and that c has the rows' dimension.
func (t *Tile) Rank(c *Centroids, cells []uint32) {
	whole := len(cells) &^ (tileCells - 1)
	if whole > 0 {
		t.rank(c, cells[:whole])
	}
	if whole < len(cells) {
		var rest [tileCells]uint32
		for i := copy(rest[:], cells[whole:]); i < tileCells; i++ {
			rest[i] = uint32(c.Len())
		}
		t.rank(c, rest[:])
	}
}

func (t *Tile) rank(c *Centroids, cells []uint32) {
	if t.rankFast(c, cells) {
		return
	}
	for r, row := range t.rows[:t.n] {
		values := unsafe.Slice((*int8)(unsafe.Pointer(row)), c.dim)
		for _, cell := range cells {
			var dot int32
			for i, y := range unsafe.Slice(c.cells[cell].record, len(values)) {
				dot += int32(values[i]) * int32(int8(y))
			}
			score := c.cells[cell].score(dot, t.scales[r])
			for i := t.keep - 1; i >= 0 && score > t.Scores[i][r]; i-- {
				if i+1 < t.keep {
					t.Scores[i+1][r], t.Cells[i+1][r] = t.Scores[i][r], t.Cells[i][r]
				}
				t.Scores[i][r], t.Cells[i][r] = score, cell
			}
		}
	}
}
