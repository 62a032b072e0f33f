package lake

import "github.com/segivf/segivf/lake/internal/points"

// The command's serve needs the snapshot that a Searcher is at, which the public API leaves out.
func init() {
	points.SnapshotOf = func(s points.Searcher) (points.Snapshot, error) {
		now, err := s.(*Searcher).acquire()
		if err != nil {
			return points.Snapshot{}, err
		}
		return points.Snapshot{Searcher: now.Searcher, ID: now.report.Snapshot, IndexSnapshot: now.report.IndexSnapshot,
			Warnings: now.report.Warnings, Done: now.release}, nil
	}
}
