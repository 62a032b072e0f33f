package service

import (
	"cmp"
	"runtime/metrics"
)

// footprint is what strict mode needs to know of an operation.
type footprint struct {
	Selector         // of the stored points that it changes
	points   []Point // that it brings
	name     string  // of the limit on those
	grows    bool
}

func footprintOf(operation Operation) footprint {
	switch o := operation.(type) {
	case Upsert:
		return footprint{points: o.Points, name: "upsert limit", grows: true}
	case SetVectors:
		return footprint{points: o.Points, name: "update limit", grows: true}
	case MergePayload:
		return footprint{Selector: o.Selector, grows: true}
	case ReplacePayload:
		return footprint{Selector: o.Selector, grows: len(o.Payload) > 0}
	case interface{ selected() Selector }:
		return footprint{Selector: o.selected()}
	}
	return footprint{}
}

func (s Selector) selected() Selector { return s }

// admitWrites applies strict mode to operations that have been checked. Each costs a token for each of its points.
func (c *Call) admitWrites(operations []Operation) error {
	m := c.settings.strictMode()
	if m == nil {
		return nil
	}
	var tokens int
	var grows, brings bool
	err := Operations.Each(len(operations), func(i int) error {
		f := footprintOf(operations[i])
		grows, brings = grows || f.grows, brings || f.points != nil
		_, err := c.allowFilter(f.Filter, m.UnindexedWrites)
		if err := cmp.Or(strictly(f.name, len(f.points), m.UpsertBatch), m.allowVectors(f.points), err); err != nil {
			return err
		}
		matches, err := c.matchesToPayFor(f.Filter)
		tokens += max(len(f.points)+len(f.IDs)+matches, 1)
		return err
	})
	if err == nil && grows {
		err = c.allowGrowth(brings)
	}
	if err := cmp.Or(m.allows(c.Asked), err); err != nil {
		return err
	}
	return c.folder.writes.take("Write", tokens, m.WriteRate)
}

func (c *Call) matchesToPayFor(f Filter) (int, error) {
	if c.settings.Strict.WriteRate == nil {
		return 0, nil
	}
	filter, err := c.compile(f)
	if err != nil || filter.IsZero() {
		return 0, err
	}
	return c.count(filter)
}

func (m *StrictMode) allowVectors(points []Point) error {
	const format = "%s '%.255s' has a limit of %d %s, but %d were provided!"
	for _, p := range points {
		for name, v := range p.Vectors {
			if limit := m.Multivectors[name].Vectors; exceeds(len(v.Multi), limit) {
				return Invalid.Errorf(format, "Multivector", name, *limit, "vectors", len(v.Multi))
			}
			if limit := m.Sparse[name].Length; v.Sparse != nil && exceeds(len(v.Sparse.Indices), limit) {
				return Invalid.Errorf(format, "Sparse vector", name, *limit, "indices", len(v.Sparse.Indices))
			}
		}
	}
	return nil
}

// allowGrowth refuses payloads, and perhaps vectors too, once the collection has reached a limit on its size.
func (c *Call) allowGrowth(vectors bool) error {
	m := c.settings.Strict
	if m.MemoryPercent != nil && reached(c.service.memoryPercent(), m.MemoryPercent) {
		return Invalid.Errorf("the server has reached strict mode's limit of %d%% of the memory", *m.MemoryPercent)
	}
	if cmp.Or(m.Points, m.VectorBytes, m.PayloadBytes) == nil {
		return nil
	}
	stats, numbers := c.index.Stats(), 0
	for _, segment := range stats.Segments {
		for name, column := range segment.Columns {
			numbers += column.Vectors * segment.Rows / max(segment.Rows+segment.Deleted, 1) * c.columns[name].Dim
		}
	}
	const float32Bytes = 4
	switch {
	case vectors && reached(stats.Rows, m.Points):
		return Invalid.Errorf("Max points count limit of %d reached!", *m.Points)
	case vectors && reached(float32Bytes*numbers, m.VectorBytes):
		return Invalid.Errorf("Max vector storage size limit of %d bytes reached!", *m.VectorBytes)
	case reached(int(stats.FieldBytes), m.PayloadBytes):
		return Invalid.Errorf("Max payload storage size limit of %d bytes reached!", *m.PayloadBytes)
	}
	return nil
}

// memoryPercent is how much of the machine's memory Go's runtime holds.
func (s *Service) memoryPercent() int {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int(100 * (samples[0].Value.Uint64() - samples[1].Value.Uint64()) / max(s.MachineMemory, 1))
}
