package iopath

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestRecordsInUseAreGatheredWhileTheyFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, pieces := newMachine(0), 0
		m.collapse = func(pages []byte) bool {
			if address(pages)%hugePage != 0 || len(pages) != hugePage {
				t.Errorf("%d bytes at %#x are no huge page", len(pages), address(pages))
			}
			m.set(func() { pieces++ })
			return true
		}
		room := make([]byte, 6*hugePage)
		fine := room[-address(room)%hugePage+100:][:minGather+hugePage/2] // three whole pages, and two parts
		tier := m.reads(t, Config{Path: Mapped}).Add(&closedFile{}, fine, 0, nil)
		t.Cleanup(tier.Close)
		for i, s := range []struct {
			room   int64
			cached float64
			pieces int
		}{
			{hugePage, 1, 0}, {unlimited, 0.3, 0}, {unlimited, 0.6, 3},
			{unlimited, 1, 3}, {unlimited, 0, 3}, {unlimited, 1, 6},
		} {
			m.set(func() { m.reading.room, m.cached = s.room, s.cached })
			time.Sleep(decisionInterval)
			synctest.Wait()
			m.set(func() {
				if pieces != s.pieces {
					t.Errorf("step %d: %d pieces have been gathered, want %d", i, pieces, s.pieces)
				}
			})
		}
	})
}
