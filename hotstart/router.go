package hotstart

import (
	"math"
	"slices"

	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/spill"
)

const (
	shortlistCells = spill.Candidates
	// Up to routedCells cells, or for fewer than routedRows rows, two levels save less than they cost.
	routedCells = 256
	routedRows  = 4096
	// A router probes as many groups as hold routedShare of the trial rows' two nearest cells, but
	// at most maxProbes, which keeps the time near linear on data without structure.
	routedShare = 0.95
	maxProbes   = 16
	trialRows   = 512
)

// ranking holds the best few cells of each of some rows, best first.
type ranking struct {
	keep   int
	cells  []uint32  // keep for each row, padded with simd.NoCell
	scores []float32 // beside cells, or nil
}

func newRanking(rows, keep int) ranking {
	return ranking{keep: keep, cells: make([]uint32, rows*keep)}
}

func (r *ranking) reset(rows, keep int) {
	r.keep, r.cells, r.scores = keep, resize(r.cells, rows*keep), resize(r.scores, rows*keep)
}

// padded returns all the places of a row.
func (r *ranking) padded(row int) []uint32 { return r.cells[row*r.keep:][:r.keep] }

func (r *ranking) of(row int) []uint32 {
	cells := r.padded(row)
	for len(cells) > 0 && cells[len(cells)-1] == simd.NoCell {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// take copies a lane of the tile to a row.
func (r *ranking) take(row int, tile *simd.Tile, lane int) {
	cells, scores := r.padded(row), r.scores[row*r.keep:][:r.keep]
	for i := range cells {
		cells[i], scores[i] = tile.Cells[i][lane], tile.Scores[i][lane]
	}
}

// give copies a row to a lane of the tile.
func (r *ranking) give(row int, tile *simd.Tile, lane int) {
	cells, scores := r.padded(row), r.scores[row*r.keep:][:r.keep]
	for i := range cells {
		tile.Cells[i][lane], tile.Scores[i][lane] = cells[i], scores[i]
	}
}

// scan ranks all centroids for each record.
func (r *ranking) scan(tile *simd.Tile, centroids *simd.Centroids, records [][]byte, keep int) {
	r.reset(len(records), keep)
	for from := 0; from < len(records); from += simd.TileRows {
		rows := records[from:min(from+simd.TileRows, len(records))]
		tile.Load(rows, keep)
		tile.Rank(centroids, centroids.All())
		for lane := range rows {
			r.take(from+lane, tile, lane)
		}
	}
}

// choose ranks the given cells for one record, as a row.
func (r *ranking) choose(row int, centroids *simd.Centroids, record []byte, candidates []uint32) {
	var all [simd.MaxKeep]float32
	centroids.Scores(all[:], record, candidates)
	cells, scores := r.padded(row), r.scores[row*r.keep:][:r.keep]
	for i := range cells {
		cells[i], scores[i] = simd.NoCell, -math.MaxFloat32
	}
	for n, cell := range candidates {
		score, i := all[n], min(n, r.keep-1)
		if score > scores[i] {
			for ; i > 0 && score > scores[i-1]; i-- {
				cells[i], scores[i] = cells[i-1], scores[i-1]
			}
			cells[i], scores[i] = cell, score
		}
	}
}

// router finds the nearest cells for batches of rows. With many cells it puts them in groups, and
// a row meets only those of its nearest groups.
type router struct {
	cells   *simd.Centroids
	groups  *simd.Centroids // nil for a flat scan
	members buckets         // the cells of each group
	probes  int
}

// newRouter prepares to route the given number of rows, which are like those of s.
func newRouter(j job, table Table, s *sample, rows int) (*router, error) {
	r := &router{cells: table.centroids()}
	if table.Cells() <= routedCells || rows < routedRows {
		return r, nil
	}
	cells, err := draw(j, table.points(), table.Cells(), 0)
	if err != nil {
		return nil, err
	}
	cells.records = table.Records
	j.tally = new(tally) // these are not rows
	l, err := runLloyd(j, cells, pick(cells, int(1.5*math.Sqrt(float64(table.Cells())))), ranking{}, maxRounds/2)
	if err != nil {
		return nil, err
	}
	r.groups, r.members = l.table.centroids(), l.members
	return r, r.calibrate(j, s, l.homes)
}

// calibrate sets the number of probes from an exact search for a few rows.
func (r *router) calibrate(j job, s *sample, groupOf []uint32) error {
	trial := strata(trialRows, s.len())
	needs := make([]int, 2*len(trial))
	err := j.each(len(trial), simd.TileRows, func(d *desk, from, to int) error {
		d.begin(to-from, s.points.Dim)
		for _, i := range trial[from:to] {
			s.add(d, int(i))
		}
		d.found.scan(&d.tile, r.cells, d.records, 2)
		d.probed.scan(&d.tile, r.groups, d.records, maxProbes)
		for i, cell := range d.found.cells {
			needs[2*from+i] = maxProbes
			if at := slices.Index(d.probed.of(i/2), groupOf[cell]); at >= 0 {
				needs[2*from+i] = at + 1
			}
		}
		return nil
	})
	slices.Sort(needs)
	r.probes = max(needs[int(routedShare*float64(len(needs)))], 2)
	return err
}

// route ranks keep cells for each record, in d.found. A row's result doesn't depend on the others.
func (r *router) route(d *desk, records [][]byte, keep int) {
	if r.groups == nil {
		d.found.scan(&d.tile, r.cells, records, keep)
		return
	}
	d.probed.scan(&d.tile, r.groups, records, r.probes)
	d.found.reset(len(records), keep)
	// Rows meet their nearest group before any other, after which few cells enter a ranking.
	groups := r.groups.Len()
	for row := range records {
		for i := range d.probed.of(row)[1:] {
			d.probed.cells[row*r.probes+1+i] += uint32(groups)
		}
	}
	d.visits.fill(d.probed.cells, 2*groups)
	var (
		rows  [simd.TileRows]int
		batch [simd.TileRows][]byte
	)
	for key := range 2 * groups {
		for visits := range slices.Chunk(d.visits.of(key), simd.TileRows) {
			for lane, visit := range visits {
				rows[lane] = int(visit / uint32(r.probes))
				batch[lane] = records[rows[lane]]
			}
			d.tile.Load(batch[:len(visits)], keep)
			if key >= groups {
				for lane := range simd.TileRows {
					d.found.give(rows[min(lane, len(visits)-1)], &d.tile, lane)
				}
			}
			d.tile.Rank(r.cells, r.members.of(key%groups))
			for lane := range visits {
				d.found.take(rows[lane], &d.tile, lane)
			}
		}
	}
	// A group may be empty.
	for row := range records {
		if d.found.padded(row)[0] == simd.NoCell {
			d.tile.Load(records[row:row+1], keep)
			d.tile.Rank(r.cells, r.cells.All())
			d.found.take(row, &d.tile, 0)
		}
	}
}

// search ranks keep cells for each record of the desk's batch, in d.found, whose rows follow the
// order that the batch has afterwards. It routes the rows for which hint gives no candidates.
func (r *router) search(d *desk, keep int, hint func(place int) []uint32) {
	d.hints = resize(d.hints, len(d.records))
	unknown := 0
	for i, place := range d.places {
		d.hints[i] = nil
		if hint != nil {
			d.hints[i] = hint(int(place))
		}
		if len(d.hints[i]) == 0 {
			d.records[i], d.records[unknown] = d.records[unknown], d.records[i]
			d.places[i], d.places[unknown] = d.places[unknown], d.places[i]
			d.hints[i], d.hints[unknown] = d.hints[unknown], d.hints[i]
			unknown++
		}
	}
	d.found.reset(len(d.records), keep)
	r.route(d, d.records[:unknown], keep)
	d.found.reset(len(d.records), keep)
	for i := unknown; i < len(d.records); i++ {
		d.found.choose(i, r.cells, d.records[i], d.hints[i])
	}
}

// rank searches for every row of a sample, and reports each concurrently, with its best score.
func (r *router) rank(j job, s *sample, keep int, hint func(i int) []uint32, report func(i int, cells []uint32, best float32)) error {
	return j.each(s.len(), j.batch(s.len(), s.points.Dim), func(d *desk, from, to int) error {
		d.begin(to-from, s.points.Dim)
		for i := from; i < to; i++ {
			s.add(d, i)
		}
		r.search(d, keep, hint)
		for at, i := range d.places {
			report(int(i), d.found.padded(at), d.found.scores[at*keep])
		}
		return nil
	})
}

// list fills dst with the best cells of every row of a sample.
func (r *router) list(j job, dst ranking, s *sample, hint func(i int) []uint32) error {
	return r.rank(j, s, dst.keep, hint, func(i int, cells []uint32, _ float32) { copy(dst.padded(i), cells) })
}

// around returns the cells nearest to each centroid of another table.
func (r *router) around(j job, other Table) (ranking, error) {
	s, err := draw(j, other.points(), other.Cells(), 0)
	if err != nil {
		return ranking{}, err
	}
	nearby := newRanking(other.Cells(), simd.MaxKeep)
	return nearby, r.list(j, nearby, s, nil)
}
