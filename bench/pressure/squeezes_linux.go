package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

// searchLarge searches the large index in this process.
func searchLarge(ctx context.Context) (stop func() error, err error) {
	s, err := newSearcher(ctx, largeIndex)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error)
	go func() {
		_, err := s.searchFor(ctx, time.Hour)
		done <- err
	}()
	return func() error {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			return errors.Join(err, s.Close())
		}
		if reads := s.Stats().Reads; reads.Path != "uring" || reads.Switches != 1 {
			return errors.Join(fmt.Errorf("the large index's reads are %+v", reads), s.Close())
		}
		return s.Close()
	}, nil
}

// sink keeps reads from being optimised away.
var sink byte //nolint:unused // it is only written

// neighbours are what this program does as another process. Each goes on until it is killed.
var neighbours = map[string]func(context.Context) error{
	// The small index still fits in what is available, so only the pressure tells of this one.
	"read": func(context.Context) error {
		mapped, err := mapSegment(largeIndex)
		if err := errors.Join(err, allocateAllBut(40<<20)); err != nil {
			return err
		}
		for ; ; time.Sleep(2 * time.Second) {
			for start := time.Now(); time.Since(start) < 4*time.Second; {
				sink += mapped[rand.IntN(len(mapped))]
			}
		}
	},
	"allocate": func(context.Context) error {
		err := allocateAllBut(16 << 20)
		if err == nil {
			time.Sleep(time.Hour)
		}
		return err
	},
}

// allocateAllBut leaves so many bytes available. The small index needs 29 MB.
func allocateAllBut(left int) error {
	_, available, err := memory()
	if err == nil {
		const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_POPULATE
		_, err = unix.Mmap(-1, 0, available-left, unix.PROT_READ|unix.PROT_WRITE, flags)
	}
	return err
}

// mapSegment maps the one segment of an index.
func mapSegment(dir string) ([]byte, error) {
	paths, err := filepath.Glob(dir + "/*.seg")
	if err != nil || len(paths) != 1 {
		return nil, errors.Join(fmt.Errorf("%s has the segments %v", dir, paths), err)
	}
	f, err := os.Open(paths[0])
	if err != nil {
		return nil, err
	}
	mapped, err := mmap.Map(f, mmap.RDONLY, 0)
	return mapped, errors.Join(err, f.Close())
}

func neighbour(name string) func(context.Context) (func() error, error) {
	return func(ctx context.Context) (func() error, error) {
		process := exec.CommandContext(ctx, "/init", name)
		process.Stderr = os.Stdout
		return func() error {
			err := process.Process.Kill()
			if ended := process.Wait(); process.ProcessState.Exited() {
				return fmt.Errorf("the neighbour ended by itself: %w", ended)
			}
			return err
		}, process.Start()
	}
}
