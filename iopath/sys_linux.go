package iopath

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func createScratch(dir string) (*os.File, error) {
	if f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600); err == nil {
		return f, nil
	}
	return createUnlinked(dir)
}

func reserve(f *os.File, size int64) error {
	err := uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return writeZeros(f, size)
	}
	return err
}

func adviseHuge(pages []byte) { _ = unix.Madvise(pages, unix.MADV_HUGEPAGE) }

// startWriteBack doesn't wait, so any failure is still there for Sync to report.
func startWriteBack(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// dropWritten waits for a range to reach the disk, and takes it out of the page
// cache. Waiting consumes a write-back error, which Sync will then not report.
func dropWritten(f *os.File, offset, length int64) error {
	fd := int(f.Fd())
	err := uninterrupted(func() error {
		return unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	})
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EPERM) {
		return err
	}
	_ = unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED)
	return nil
}

// punch frees the disk space of a range, which then reads as zeros.
func punch(f *os.File, offset, length int64) error {
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), mode, offset, length) })
}
