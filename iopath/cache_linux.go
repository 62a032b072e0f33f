package iopath

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tier's residency is judged from evenly spread runs of its pages. They are
// the same runs every time, so that a change in the result is never noise.
const (
	sampleRuns  = 32
	samplePages = 32
)

func newMeter() func() reading {
	files := &memoryFiles{root: os.DirFS("/")}
	return func() reading {
		now := files.read()
		var usage unix.Rusage
		if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
			now.faults = usage.Majflt
		}
		return now
	}
}

var countsDiskBytes = sync.OnceValue(func() bool { return unix.Access("/proc/self/io", unix.F_OK) == nil })

// threadDiskBytes returns how much this thread has asked of storage, if the
// kernel keeps count. Reads that the page cache serves add nothing.
func threadDiskBytes() (int64, bool) {
	var usage unix.Rusage
	if !countsDiskBytes() || unix.Getrusage(unix.RUSAGE_THREAD, &usage) != nil {
		return 0, false
	}
	return usage.Inblock * 512, true
}

// residentShare estimates the share of t's fine section that is in the page
// cache. Where the kernel won't say, it assumes the worst, which the tier's
// reads will soon correct.
func residentShare(t *Tier) float64 {
	if !t.inFile || len(t.fine) == 0 {
		return 1
	}
	if t.candid == nil {
		t.candid = new(t.fd == NoFd || mincoreIsCandid(int(t.fd))) // with no descriptor, there is no telling
	}
	if !*t.candid {
		return 0
	}
	pages := pagesOf(t.fine)
	count := pageCount(pages)
	if count <= sampleRuns*samplePages {
		resident, _ := residentPages(pages)
		return float64(resident) / float64(count)
	}
	total := 0
	for run := range sampleRuns {
		first := (count - samplePages) * (2*run + 1) / (2 * sampleRuns)
		resident, _ := residentPages(pages[first*pageSize:][:samplePages*pageSize])
		total += resident
	}
	return float64(total) / (sampleRuns * samplePages)
}

// mincoreIsCandid asks about a page that no file has. To a process that could
// not write the file, Linux claims that every page is resident.
func mincoreIsCandid(fd int) bool {
	page, err := unix.Mmap(fd, 1<<50, pageSize, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	resident, err := residentPages(page)
	return unix.Munmap(page) == nil && err == nil && resident == 0
}

func pageCount(pages []byte) int { return (len(pages) + pageSize - 1) / pageSize }

func residentPages(pages []byte) (int, error) {
	var flags [sampleRuns * samplePages]byte
	resident := 0
	for len(pages) > 0 {
		part := pages[:min(len(pages), len(flags)*pageSize)]
		size := uintptr(len(part))
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, address(part), size, uintptr(unsafe.Pointer(&flags)))
		if errno != 0 {
			return resident, os.NewSyscallError("mincore", errno)
		}
		for _, flag := range flags[:pageCount(part)] {
			resident += int(flag & 1)
		}
		pages = pages[len(part):]
	}
	return resident, nil
}

// reopenRandom opens fd's file again with read-ahead off, or returns nil.
func reopenRandom(fd uintptr) *os.File {
	f, err := os.Open(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return nil
	}
	_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM)
	return f
}

// collapse moves whole huge pages' worth of mapped bytes into huge pages, and reports whether Linux could.
// For a file it needs a recent kernel.
func collapse(pages []byte) bool {
	err := unix.Madvise(pages, unix.MADV_COLLAPSE)
	return err == nil || errors.Is(err, unix.EAGAIN) // a page is busy or not yet written back, and the next may not be
}

// markUnused makes mapped bytes the first to go when memory is reclaimed.
func markUnused(b []byte) { _ = unix.Madvise(pagesOf(b), unix.MADV_COLD) }

const canRemap = true

// remap replaces the pages of to, in one step, by a second mapping of those of from, which is shared.
func remap(from, to []byte) error {
	const flags = unix.MREMAP_MAYMOVE | unix.MREMAP_FIXED
	_, err := unix.MremapPtr(unsafe.Pointer(&from[0]), 0, unsafe.Pointer(&to[0]), uintptr(len(to)), flags)
	return err
}

// discard frees anonymous pages. Those of a file are read again when they are next used.
func discard(pages []byte) { _ = unix.Madvise(pages, unix.MADV_DONTNEED) }

func evict(f File, offset int64, part []byte) (int, error) {
	if f.Fd() == NoFd {
		return 0, errors.ErrUnsupported
	}
	if len(part) == 0 {
		return 0, nil
	}
	fd, pages := int(f.Fd()), pagesOf(part)
	start := offset - int64(len(pages)-len(part))
	end := start + int64(pageCount(pages)*pageSize)
	drop := func() (int, error) {
		if err := unix.Madvise(pages, unix.MADV_DONTNEED); err != nil {
			return 0, os.NewSyscallError("madvise", err)
		}
		if err := unix.Fadvise(fd, start, end-start, unix.FADV_DONTNEED); err != nil {
			return 0, os.NewSyscallError("fadvise", err)
		}
		return residentPages(pages)
	}
	if resident, err := drop(); resident == 0 || err != nil {
		return resident, err
	}
	if !mincoreIsCandid(fd) {
		return 0, fmt.Errorf("only a file's owner or writer may see what is cached: %w", os.ErrPermission)
	}
	// What stays is dirty, or lies in a large folio that reaches past an end
	// of the part. Marking part of a folio as cold splits it.
	if err := unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT); err != nil {
		return 0, os.NewSyscallError("sync_file_range", err)
	}
	for _, edge := range [][]byte{pages[:1], pagesOf(pages[len(pages)-1:])} {
		if resident, _ := residentPages(edge); resident > 0 {
			_ = unix.Madvise(edge, unix.MADV_POPULATE_READ)
			markUnused(edge)
		}
	}
	return drop()
}
