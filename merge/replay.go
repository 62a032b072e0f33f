package merge

import "github.com/segivf/segivf/segment"

// Replay returns the rows of a merge's result that have been deleted from one of its inputs since
// the merge read it. Call it under Guard.
func Replay(result *segment.Segment, read, now segment.Member) []uint32 {
	if now.Deletes.Count() == read.Deletes.Count() {
		return nil
	}
	var rows []uint32
	for row := range now.Deletes.All() {
		if read.Deletes.Has(row) {
			continue
		}
		if moved, ok := result.Find(string(now.ID(row))); ok {
			rows = append(rows, uint32(moved))
		}
	}
	return rows
}
