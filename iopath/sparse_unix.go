//go:build linux || darwin

package iopath

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// dataRuns yields the start and end of each part of a file that is not a hole.
func dataRuns(f *os.File, size int64) iter.Seq2[int64, int64] {
	return func(yield func(from, to int64) bool) {
		for at := int64(0); at < size; {
			from, err := f.Seek(at, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) {
				return
			}
			to, failure := f.Seek(from, unix.SEEK_HOLE)
			if err != nil || failure != nil || to <= at {
				from, to = at, size
			}
			if !yield(from, min(to, size)) {
				return
			}
			at = to
		}
	}
}

// diskBytes returns the space that a file takes.
func diskBytes(info fs.FileInfo) int64 {
	return min(info.Sys().(*syscall.Stat_t).Blocks*512, info.Size())
}
