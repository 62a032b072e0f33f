//go:build !linux && !darwin

package iopath

import (
	"errors"
	"io/fs"
	"iter"
	"os"
)

// Here a file of the cache is taken to have no holes, so it counts whole, and goes whole once it is closed.

func dataRuns(_ *os.File, size int64) iter.Seq2[int64, int64] {
	return func(yield func(from, to int64) bool) { yield(0, size) }
}

func diskBytes(info fs.FileInfo) int64 { return info.Size() }

func punch(*os.File, int64, int64) error { return errors.ErrUnsupported }
