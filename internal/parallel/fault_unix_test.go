//go:build unix

package parallel

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestTruncatedMappingIsAFault(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "empty"))
	if err != nil {
		t.Fatal(err)
	}
	mapping, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	var started sync.WaitGroup
	started.Add(3)
	read := make([]byte, 3)
	err = For(t.Context(), 3, 3, 1, func(worker, _, _ int) error {
		started.Done()
		started.Wait()
		read[worker] = mapping[0]
		return nil
	})
	if fault, ok := errors.AsType[*Fault](err); !ok || fault.Addr != uintptr(unsafe.Pointer(&mapping[0])) {
		t.Errorf("error %v, want a fault at %p", err, mapping)
	}
	if debug.SetPanicOnFault(false) {
		t.Error("the caller's goroutine still panics on a fault")
	}
	if err := errors.Join(unix.Munmap(mapping), file.Close()); err != nil {
		t.Error(err)
	}
}
