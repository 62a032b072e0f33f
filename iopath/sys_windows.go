package iopath

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// syncDir has nothing to call: NTFS journals changes to a directory in order.
func syncDir(path string) error {
	_, err := os.Stat(path)
	return err
}

// The locked byte lies far past the end of the file, because Windows enforces
// locks against programs that merely copy the directory.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1} }

func lockFile(f *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, lockedByte())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

func unlockFile(f *os.File) error {
	return windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, lockedByte())
}

func createScratch(dir string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL | windows.O_FILE_FLAG_DELETE_ON_CLOSE
	return os.OpenFile(filepath.Join(dir, "scratch-"+rand.Text()+".tmp"), flags, 0o600)
}

// reserve relies on Windows allocating space when a file is extended.
func reserve(f *os.File, size int64) error { return f.Truncate(size) }

func advise([]byte, Advice) {}
