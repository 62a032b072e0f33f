package segivf

import (
	"context"
	"slices"
	"time"

	"github.com/segivf/segivf/audit"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// Stats describes what is visible in an index, and what the Index has done since it was opened.
type Stats struct {
	Rows       int                    `json:"rows"`        // live documents
	Deleted    int                    `json:"deleted"`     // rows that merges have yet to drop
	Buffered   int                    `json:"buffered"`    // ids written or deleted, and not yet visible
	Bytes      int64                  `json:"bytes"`       // of the segments
	FieldBytes int64                  `json:"field_bytes"` // about what the fields of the live documents take
	Generation uint64                 `json:"generation"`  // of the last commit
	Kernels    string                 `json:"kernels"`     // avx512, avx2, neon or go
	Segments   []SegmentStats         `json:"segments"`
	Columns    map[string]ColumnStats `json:"columns"`
	Reads      ReadStats              `json:"reads"`
	Audit      AuditStats             `json:"audit"`

	Flushes       int64         `json:"flushes"`
	Merges        int64         `json:"merges"`
	Commits       int64         `json:"commits"`
	Syncs         int64         `json:"syncs"`
	MergesRunning int           `json:"merges_running"`
	BytesFlushed  int64         `json:"bytes_flushed"`
	BytesMerged   int64         `json:"bytes_merged"`
	FlushTime     time.Duration `json:"flush_ns"`
	MergeTime     time.Duration `json:"merge_ns"`
	ClusterTime   time.Duration `json:"cluster_ns"`   // the part of both that chose cells
	StallTime     time.Duration `json:"stall_ns"`     // that flushes waited for merges
	PrunedShare   float64       `json:"pruned_share"` // of k-means's rows, which movement pruning skipped
}

// SegmentStats describes one segment.
type SegmentStats struct {
	Name    string               `json:"name"`
	File    string               `json:"file"` // empty while it is only in memory, or in memory and the log
	Rows    int                  `json:"rows"` // live ones
	Deleted int                  `json:"deleted"`
	Bytes   int64                `json:"bytes"`
	Columns map[string]CellStats `json:"columns"`
}

// CellStats describes one column of a segment. It has no cells before its centre is frozen.
type CellStats struct {
	Vectors      int    `json:"vectors"` // deleted ones included
	Slots        int    `json:"slots"`   // vectors and their spill copies
	Cells        int    `json:"cells"`
	SmallestCell int    `json:"smallest_cell"` // in slots
	MedianCell   int    `json:"median_cell"`
	LargestCell  int    `json:"largest_cell"`
	CoarseBytes  int64  `json:"coarse_bytes"` // that searches want in memory
	FineBytes    int64  `json:"fine_bytes"`   // that may stay on disk
	Lineage      string `json:"lineage"`      // shared by clusterings that grew from one cold start
	Table        string `json:"table"`        // shared by segments with the same centroids
}

// ColumnStats describes one column over all segments.
type ColumnStats struct {
	Vectors int  `json:"vectors"` // live documents with a value; a lower bound if some have none
	Frozen  bool `json:"frozen"`  // whether the centre of a dense column is
	// Drift is the distance from the centre to the vectors' mean, over their typical distance from
	// the centre. It lies from 0 to 1. Near 1, the codes spend their bits on what all vectors share.
	Drift float64 `json:"drift"`
}

// ReadStats describes the read path.
type ReadStats struct {
	Path        string `json:"path"`
	Reason      string `json:"reason"`
	Switches    int64  `json:"switches"`
	PinnedBytes int64  `json:"pinned_bytes"`
}

// Stats returns the figures as they are now. After Close, it describes no contents.
func (ix *Index) Stats() Stats {
	s := Stats{Kernels: simd.Active().String(), Reads: ReadStats(ix.reads.Stats())}
	if ix.audit != nil {
		s.Audit = AuditStats(ix.audit.Stats())
	}
	if ix.writer != nil {
		t := ix.writer.Totals()
		s.Buffered, s.MergesRunning = t.Buffered, t.MergesRunning
		s.Flushes, s.Merges, s.Commits, s.Syncs = t.Flushes, t.Merges, t.Commits, t.Syncs
		s.BytesFlushed, s.BytesMerged = t.BytesFlushed, t.BytesMerged
		s.FlushTime, s.MergeTime, s.ClusterTime, s.StallTime = t.FlushTime, t.MergeTime, t.ClusterTime, t.StallTime
		s.PrunedShare = float64(t.Skipped) / float64(max(1, t.Skipped+t.Visited))
	}
	// Damage leaves the figures incomplete, and is Check's to report.
	_ = ix.read(context.Background(), func(r reader.Reader) error {
		return r.Guard(func() error { s.describe(r); return nil })
	})
	return s
}

func (s *Stats) describe(r reader.Reader) {
	s.Generation, s.Columns = r.Generation, map[string]ColumnStats{}
	for _, m := range r.Members {
		one := SegmentStats{m.Name.String(), m.File, m.Live(), m.Deletes.Count(), m.Size, map[string]CellStats{}}
		for _, column := range r.Columns {
			if c := m.Dense(column.ID); c != nil {
				one.Columns[column.Name] = cellStats(c)
			}
		}
		s.Rows, s.Deleted, s.Bytes = s.Rows+one.Rows, s.Deleted+one.Deleted, s.Bytes+one.Bytes
		s.FieldBytes += int64(float64(m.FieldBytes()) * float64(one.Rows) / float64(max(m.Rows(), 1)))
		s.Segments = append(s.Segments, one)
	}
	for i, c := range r.Columns {
		column := ColumnStats{Vectors: r.Vectors(i)}
		if c.Kind == segment.DenseKind {
			column.Frozen, column.Drift = !c.Codec.Raw(), segbuild.Drift(r.Members, c)
		}
		s.Columns[c.Name] = column
	}
}

func cellStats(c *segment.Dense) CellStats {
	s := CellStats{Vectors: c.Vectors, Cells: len(c.Cells), CoarseBytes: c.CoarseBytes(), FineBytes: c.FineBytes()}
	if c.Cells == nil {
		return s
	}
	sizes := make([]int, len(c.Cells))
	for i, cell := range c.Cells {
		sizes[i] = int(cell.Slots)
		s.Slots += sizes[i]
	}
	slices.Sort(sizes)
	s.SmallestCell, s.MedianCell, s.LargestCell = sizes[0], sizes[len(sizes)/2], sizes[len(sizes)-1]
	s.Lineage, s.Table = c.Lineage.String(), c.Table.String()
	return s
}

// AuditStats is the recall that searches have had, as [Options.Audit] measures it. It is zero until the first audit.
type AuditStats struct {
	Queries int           `json:"queries"` // the latest audits, up to 500, that the figure rests on
	Recall  float64       `json:"recall"`  // the mean share of an Exact search's hits that were found
	Low     float64       `json:"low"`     // with High, its 95% confidence interval
	High    float64       `json:"high"`
	Time    time.Duration `json:"time_ns"` // that all audits of the index have taken
}

// auditBudget is the share of one core that the audits of all indexes take.
var auditBudget = audit.NewBudget(0.02)
