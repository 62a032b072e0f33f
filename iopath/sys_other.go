//go:build !linux

package iopath

import (
	"errors"
	"fmt"
	"os"
)

func startWriteBack(*os.File, int64, int64) {}

func dropWritten(*os.File, int64, int64) error { return nil }

// Only Linux is asked what it has cached. Elsewhere the choice of path rests on
// sizes alone.
func residentShare(*Tier) float64 { return 1 }

func threadDiskBytes() (int64, bool) { return 0, false }

func reopenRandom(uintptr) *os.File { return nil }

func markUnused([]byte) {}

func collapse([]byte) bool { return false }

// Other systems can't swap a pin's pages for a file's under a running search. They page pins out themselves.
const canRemap = false

func remap(_, _ []byte) error { return errors.ErrUnsupported }

func discard([]byte) {}

func evict(File, int64, []byte) (int, error) { return 0, errors.ErrUnsupported }

type ring struct{ buffer []byte }

func openRing() (*ring, error) { return nil, fmt.Errorf("%w: it needs Linux", errRefused) }

func (*ring) read([]request) error { return errRingBroken }

func (*ring) close() {}
