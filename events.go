package segivf

import (
	"time"

	"github.com/segivf/segivf/writer"
)

// Events are called on the goroutine that did the work, maybe on several at once. That work waits
// for them, so they must not write to the index or close it. Any may be nil.
type Events struct {
	Flushed      func(Event)
	MergeStarted func(Event)
	Merged       func(Event)
	Committed    func(Event)
	Failed       func(Event) // background work, which will be tried again
	Recentred    func(Event) // a column's centre has moved, and merges will encode its vectors about the new one
}

// Event describes a flush, a merge, a commit, a new centre or a failure.
type Event struct {
	Segments int           // that a merge reads, or that a commit lists
	Rows     int           // live rows written or committed
	Bytes    int64         // of the segment written
	Duration time.Duration // from the start
	Err      error         // for Failed
	Column   string        `json:",omitzero"` // for Recentred
}

func (e Events) inner() writer.Events {
	adapt := func(listener func(Event)) func(writer.Event) {
		if listener == nil {
			return nil
		}
		return func(e writer.Event) { listener(Event(e)) }
	}
	return writer.Events{
		Flushed: adapt(e.Flushed), MergeStarted: adapt(e.MergeStarted), Merged: adapt(e.Merged),
		Committed: adapt(e.Committed), Failed: adapt(e.Failed), Recentred: adapt(e.Recentred),
	}
}
