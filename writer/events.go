package writer

import "time"

// Event describes a flush, a merge, a commit or a failure.
type Event struct {
	Segments int           // that a merge reads, or that a commit lists
	Rows     int           // live rows written or committed
	Bytes    int64         // of the segment written
	Duration time.Duration // from the start
	Err      error         // for Failed
}

// Events are called on the goroutine that did the work. The root package's Events has the contract.
type Events struct {
	Flushed      func(Event)
	MergeStarted func(Event)
	Merged       func(Event)
	Committed    func(Event)
	Failed       func(Event) // background work, which will be tried again
}

func (w *Writer) report(what string, listener func(Event), e Event) {
	if e.Err != nil {
		w.Logger.Error(what, "dir", w.Dir.Path(""), "error", e.Err)
	} else {
		w.Logger.Debug(what, "dir", w.Dir.Path(""), "segments", e.Segments, "rows", e.Rows, "bytes", e.Bytes, "duration", e.Duration)
	}
	if listener != nil {
		listener(e)
	}
}
