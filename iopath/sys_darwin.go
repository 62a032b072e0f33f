package iopath

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func createScratch(dir string) (*os.File, error) { return createUnlinked(dir) }

func reserve(f *os.File, size int64) error {
	store := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size}
	err := unix.FcntlFstore(f.Fd(), unix.F_PREALLOCATE, &store)
	if errors.Is(err, errors.ErrUnsupported) {
		return writeZeros(f, size)
	}
	if err != nil {
		return err
	}
	return f.Truncate(size)
}

func adviseHuge([]byte) {}

// newMeter offers half of the memory, as macOS has no figure for what is spare.
func newMeter() func() reading {
	room := int64(unlimited)
	if total, err := unix.SysctlUint64("hw.memsize"); err == nil {
		room = int64(total / 2)
	}
	return func() reading { return reading{room: room, includesPins: true} }
}

// punch frees the disk space of a range, which then reads as zeros. An fpunchhole_t is the start of an fstore_t.
func punch(f *os.File, offset, length int64) error {
	return unix.FcntlFstore(f.Fd(), unix.F_PUNCHHOLE, &unix.Fstore_t{Offset: offset, Length: length})
}
