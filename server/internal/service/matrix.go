package service

import (
	"cmp"
	"math"
	"slices"

	"github.com/segivf/segivf"
)

// MaxSample bounds the points of a Matrix, each of which is compared with every other.
const MaxSample = 10_000

// matrixBatch is how many of the sample's points are searched for at once, as one matrix product.
const matrixBatch = 64

// Matrix finds the exact nearest neighbours within a random sample of the points.
func (c *Call) Matrix(m Matrix) (d Distances, err error) {
	err = cmp.Or(Within("search_request.sample", m.Sample, 2, math.MaxInt),
		Within("search_request.limit", m.Limit, 1, math.MaxInt))
	if err := cmp.Or(err, c.read()); err != nil {
		return d, err
	}
	d.IDs, err = c.sample(m)
	if err != nil || len(d.IDs) < 2 {
		return Distances{}, err
	}
	const pairCost = 128 // three numbers in lists that grow by copying, and their copies in the answer
	limit, ids := min(m.Limit, len(d.IDs)-1), make([]string, len(d.IDs))
	if err := c.spend(limit*len(ids)*pairCost + matrixBatch*(searchCost+limit*hitCost)); err != nil {
		return d, err
	}
	for i, id := range d.IDs {
		ids[i] = string(id)
	}
	within, peak := segivf.IDs(ids...), 0
	for some := range slices.Chunk(d.IDs, matrixBatch) {
		vectors, err := c.storedVectors(some, m.Using, &peak)
		if err != nil {
			return d, err
		}
		all, err := c.neighbours(vectors, m.Using, within, limit+1)
		if err != nil {
			return d, err
		}
		for i, hits := range all {
			row, _ := slices.BinarySearch(d.IDs, some[i])
			hits = slices.DeleteFunc(hits, func(h segivf.Hit) bool { return h.ID == ids[row] })
			for _, h := range hits[:min(len(hits), limit)] {
				column, _ := slices.BinarySearch(ids, h.ID)
				d.Rows, d.Columns, d.Scores = append(d.Rows, row), append(d.Columns, column), append(d.Scores, h.Score)
			}
		}
	}
	return d, nil
}

// sample returns the ids of a matrix's points, in order.
func (c *Call) sample(m Matrix) (ids []ID, err error) {
	filter, err := c.compileRead(m.Filter, product(m.Sample, m.Limit))
	if err := cmp.Or(c.hasVectors(m.Using), err); err != nil {
		return nil, err
	}
	filter = both(filter, segivf.HasVector(m.Using))
	k, err := c.reachable(min(m.Sample, MaxSample+1), filter)
	if err := cmp.Or(err, c.spend(k*hitCost)); err != nil {
		return nil, err
	}
	err = c.inTurn(func() error {
		hits, err := c.snapshot.Search(c.ctx, segivf.Query{Random: true, K: k, Filter: filter})
		for _, h := range hits {
			ids = append(ids, ID(h.ID))
		}
		return err
	})
	if len(ids) > MaxSample {
		return nil, Within("search_request.sample", m.Sample, 2, MaxSample)
	}
	slices.Sort(ids)
	return ids, err
}

// storedVectors returns those of one batch of points. peak is the memory of the largest batch.
func (c *Call) storedVectors(ids []ID, column string, peak *int) (vectors []Vector, err error) {
	held := 0
	for _, id := range ids {
		v, err := c.storedVector(id, column)
		vectors, held = append(vectors, v), held+v.cost()
		if err := cmp.Or(err, c.spendAtPeak(peak, held)); err != nil {
			return nil, err
		}
	}
	return vectors, nil
}

// neighbours returns the k points that are nearest to each of some vectors, and pass a filter.
func (c *Call) neighbours(to []Vector, column string, within segivf.Filter, k int) (hits [][]segivf.Hit, err error) {
	queries := make([]segivf.Query, len(to))
	for i, v := range to {
		q, err := c.nearest(v, column, nil, k)
		if err != nil {
			return nil, err
		}
		q.K, q.Exact, q.Filter = k, true, both(within, q.Filter)
		queries[i] = q
	}
	err = c.inTurn(func() (err error) {
		hits, err = c.snapshot.SearchBatch(c.ctx, queries)
		return err
	})
	return hits, err
}
