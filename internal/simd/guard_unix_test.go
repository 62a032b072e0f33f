//go:build unix

package simd

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// guarded returns at least size bytes that lie between two pages that fault.
func guarded(t testing.TB, size int) []byte {
	page := os.Getpagesize()
	size = (size + page - 1) / page * page
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(all); err != nil {
			t.Error(err)
		}
	})
	inside := all[page : page+size : page+size]
	if err := unix.Mprotect(inside, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return inside
}

// mustFault runs a kernel that reads memory which has gone.
func mustFault(t *testing.T, kernel func()) {
	t.Helper()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	value := recovered(kernel)
	// The error has no Addr method under qemu-aarch64, which gives a bus error no address.
	if err, ok := value.(runtime.Error); !ok || !strings.Contains(err.Error(), "invalid memory address") {
		t.Errorf("recovered %v, want a fault", value)
	}
}

func TestTruncatedMapping(t *testing.T) {
	const size = 1 << 16
	file, err := os.Create(filepath.Join(t.TempDir(), "segment"))
	if err != nil {
		t.Fatal(err)
	}
	if err := file.Truncate(size); err != nil {
		t.Fatal(err)
	}
	gone, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err := errors.Join(err, file.Truncate(0), file.Close()); err != nil {
		t.Fatal(err)
	}
	q, q8, records := make([]float32, 64), make([]int8, 64), []*byte{&gone[0]}
	out, ints := make([]float32, 2), make([]int32, 1)
	onEverySet(t, func(t *testing.T) {
		mustFault(t, func() { BitDots(ints, q8, records) })
		mustFault(t, func() { ByteDots(ints, q8, records) })
		mustFault(t, func() { Int8Dots(out, q, records) })
		mustFault(t, func() { Int8Squares(out, q, records) })
		mustFault(t, func() { FloatDots(out, out[1:], q, records) })
		mustFault(t, func() { FloatSquares(out, q, records) })
		r, p := scanFixture(2, 1)
		r.Blocks, r.Next, r.Cutoff = gone[:512], gone, -1
		mustFault(t, func() { Scan(r, p) })

		// Prefetches and masked blocks read nothing.
		Prefetch(records)
		r.Mask = []uint16{0, 0}
		if Scan(r, p); p.N != 0 {
			t.Errorf("%d masked slots passed", p.N)
		}
	})
	if err := unix.Munmap(gone); err != nil {
		t.Error(err)
	}
}
