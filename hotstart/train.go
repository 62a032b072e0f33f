package hotstart

import "context"

const (
	// The sample has cellRows rows for each cell if Config.Memory has room for their state, and
	// never fewer than leastCellRows.
	cellRows      = 80
	leastCellRows = 8
	rowStateBytes = 128

	// A cell with less than a foldBelow-th of the mean population is folded into its neighbours.
	foldBelow = 4
	// splitRounds is enough for the few pieces of one cell, since refinement follows.
	splitRounds = 3
)

// trainer holds what the steps of one training share.
type trainer struct {
	job    job
	points Points
	cells  int
	memory int
	sample *sample
}

func newTrainer(ctx context.Context, points Points, config Config) *trainer {
	return &trainer{job: newJob(ctx, config), points: points, cells: min(config.Cells, points.N), memory: int(config.Memory)}
}

// drawSample sizes the sample to the memory that the desks and the tables leave.
func (t *trainer) drawSample() (err error) {
	room := t.memory - t.memory/4 - 3*t.cells*(t.points.Dim+4)
	n := min(max(min(t.cells*cellRows, room/rowStateBytes), t.cells*leastCellRows), t.points.N)
	t.sample, err = draw(t.job, t.points, n, room-n*rowStateBytes)
	return err
}

// cold trains from nothing.
func (t *trainer) cold(m *Model) error {
	if err := t.drawSample(); err != nil {
		return err
	}
	table, err := divide(t.job, t.sample, t.cells, maxRounds)
	if err != nil {
		return err
	}
	l, err := t.refine(m, table, nil, maxRounds/2)
	if err != nil {
		return err
	}
	if table, err = t.rebalance(table, &l.members, table.Cells()); err != nil {
		return err
	}
	if l, err = t.refine(m, table, nil, maxRounds/2); err != nil {
		return err
	}
	return t.finish(m, l)
}

// refine finds each row's shortlist, and improves the table in place by rounds over those.
func (t *trainer) refine(m *Model, table Table, hints func(*router) (func(i int) []uint32, error), rounds int) (*lloyd, error) {
	r, err := newRouter(t.job, table, t.sample, t.sample.len())
	if err != nil {
		return nil, err
	}
	var hint func(i int) []uint32
	if hints != nil {
		if hint, err = hints(r); err != nil {
			return nil, err
		}
	}
	if m.shortlist.keep == 0 {
		m.rows, m.shortlist = t.sample.rows, newRanking(t.sample.len(), shortlistCells)
	}
	if err := r.list(t.job, m.shortlist, t.sample, hint); err != nil {
		return nil, err
	}
	l, err := runLloyd(t.job, t.sample, table, m.shortlist, rounds)
	if err != nil {
		return nil, err
	}
	m.Rounds += l.rounds
	return l, nil
}

// rebalance folds the tiny groups and splits the largest, to reach the wanted number of cells.
// Groups past the table's cells have no centroid yet.
func (t *trainer) rebalance(table Table, members *buckets, groups int) (Table, error) {
	least := max(t.sample.len()/max(t.cells, groups)/foldBelow, 1)
	shares := apportion(members, groups, t.cells, least, t.cells)
	return split(t.job, t.sample, table, members, shares, splitRounds)
}

// finish gives the model its table, and a router for the rows outside the sample.
func (t *trainer) finish(m *Model, l *lloyd) (err error) {
	m.Table, m.Spread = l.table, l.spread()
	m.router, err = newRouter(t.job, m.Table, t.sample, t.points.N-t.sample.len())
	return err
}
