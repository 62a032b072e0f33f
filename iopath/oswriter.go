package iopath

import (
	"io/fs"
	"os"
)

// writeWindow is how much a Writer lets gather before it starts write-back.
const writeWindow = 8 << 20

// An osWriter keeps the disk busy while a big file is written, so that the
// final sync is short and doesn't hold up the commits that share the disk.
type osWriter struct {
	file    *os.File
	gov     *governor
	size    int64
	started int64 // write-back has been started for the bytes before this
	judged  int64 // the bytes before this have been dropped, or left cached for good
	// The system reports a failed write-back once, and success from then on.
	err error
}

func (w *osWriter) Write(p []byte) (int, error) {
	total := 0
	for len(p) > 0 && w.err == nil {
		var n int
		n, w.err = w.file.Write(p[:min(int64(len(p)), w.started+writeWindow-w.size)])
		p, total, w.size = p[n:], total+n, w.size+int64(n)
		if w.err == nil && w.size == w.started+writeWindow {
			w.err = w.endWindow()
		}
	}
	return total, w.err
}

// endWindow sends the window just written to the disk. Only clean pages can be
// dropped, so dropping lags one window behind.
func (w *osWriter) endWindow() error {
	startWriteBack(w.file, w.started, writeWindow)
	w.started = w.size
	return w.dropBefore(w.started - writeWindow)
}

// dropBefore caches as much of the file as fits beside what searches need.
func (w *osWriter) dropBefore(end int64) error {
	start := w.judged
	w.judged = end
	if start == end || end <= w.gov.headroom.Load() {
		return nil
	}
	if err := dropWritten(w.file, start, end-start); err != nil {
		return &fs.PathError{Op: "write back", Path: w.file.Name(), Err: err}
	}
	return nil
}

func (w *osWriter) Sync() error {
	if w.err == nil {
		w.err = w.file.Sync()
	}
	if w.err == nil {
		w.err = w.dropBefore(w.started)
	}
	return w.err
}

func (w *osWriter) Close() error { return w.file.Close() }
