package iopath

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A heapFile lets a test register sections that lie in no file.
type heapFile struct{ File }

func (heapFile) Fd() uintptr { return NoFd }

func addHeap(t *testing.T, r *Reads, fine int, coarse []byte) *Tier {
	tier := r.Add(heapFile{}, make([]byte, fine), 0, coarse)
	t.Cleanup(tier.Close)
	return tier
}

func wantReason(t *testing.T, r *Reads, want reason) {
	t.Helper()
	if got := reason(r.reason.Load()); got != want || r.Direct() == want.batched() {
		t.Fatalf("the reason is %q, want %q", got, want)
	}
}

// A step changes the machine, lets a second pass, and expects a reason.
type step struct {
	change func()
	want   reason
}

func (m *machine) play(t *testing.T, r *Reads, steps ...step) {
	t.Helper()
	for i, s := range steps {
		if s.change != nil {
			m.set(s.change)
		}
		time.Sleep(decisionInterval)
		synctest.Wait()
		t.Log("step", i)
		wantReason(t, r, s.want)
	}
}

func TestPressureCountsOnlyWithOurOwnMisses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log journal
		m := newMachine(1000)
		r := m.reads(t, Config{Logger: log.logger()})
		mapped, ring := m.reads(t, Config{Path: Mapped}), m.reads(t, Config{Path: Ring})
		addHeap(t, r, 100, nil)
		at := func(percent, cached float64, faults, misses int64) func() {
			return func() {
				m.reading.pressure, m.cached = percent, cached
				m.reading.faults += faults
				r.reads.Add(1000 * misses)
				r.misses.Add(misses)
			}
		}
		m.play(t, r,
			step{at(60, 1, 0, 0), reasonFits},     // another process stalls
			step{at(60, 1, 500, 0), reasonFits},   // and so does another part of this one
			step{at(60, 0.999, 0, 0), reasonFits}, // what is absent is not wanted
		)
		if m.headroom.Load() != 900 || len(log.lines) > 0 {
			t.Errorf("the stalls of others leave writers %d bytes, and log %q", m.headroom.Load(), log.lines)
		}
		m.play(t, r, step{at(1, 0.999, 1, 0), reasonFits}, step{at(1.01, 0.999, 1, 0), reasonPressure})
		wantReason(t, mapped, reasonForcedMapped)
		if m.headroom.Load() != 0 {
			t.Error("writers may fill the cache under pressure")
		}
		m.play(t, r,
			step{at(0.1, 0.999, 0, 1), reasonPressure},
			step{at(0.09, 0.999, 0, 1), reasonFits},
			step{at(0.9, 0.999, 1, 0), reasonFits},
			step{at(60, 0.999, 1, 0), reasonPressure},
		)
		lull := slices.Repeat([]step{{at(60, 0.999, 0, 0), reasonPressure}}, calmEnough-1)
		m.play(t, r, lull...)
		m.play(t, r, step{at(60, 0.999, 0, 1), reasonPressure})
		m.play(t, r, lull...)
		m.play(t, r, step{at(60, 0.999, 0, 0), reasonFits}) // the pressure outlasts our misses
		wantReason(t, ring, reasonForcedRing)
		if s := r.Stats(); s.Path != "mmap" || s.Switches != 4 || log.count("switched") != 4 {
			t.Errorf("stats %+v, log %q", s, log.lines)
		}
	})
}

func TestRoomIsSharedAndBudgetsAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(1000)
		r, other := m.reads(t, Config{}), m.reads(t, Config{Path: Mapped})
		addHeap(t, r, 500, make([]byte, 100))
		addHeap(t, other, 400, nil)
		room := func(n int64) func() { return func() { m.reading.room = n } }
		m.play(t, r, step{nil, reasonFits}, step{room(999), reasonRoom}, step{room(1100), reasonRoom},
			step{room(1200), reasonFits}, step{room(700), reasonRoom}, step{other.Close, reasonFits})

		small := m.reads(t, Config{Memory: 50})
		addHeap(t, small, 40, nil)
		wantReason(t, small, reasonFits)
		extra := addHeap(t, small, 11, nil)
		wantReason(t, small, reasonBudget)
		m.play(t, r, step{nil, reasonFits})
		m.play(t, small, step{nil, reasonBudget}, step{extra.Close, reasonFits})
	})
}

func TestColdCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(unlimited)
		r := m.reads(t, Config{})
		m.set(func() { m.cached = 0 })
		addHeap(t, r, 1000, nil)
		wantReason(t, r, reasonCold)
		see := func(cached float64, reads, misses, faults int64) func() {
			return func() {
				m.cached = cached
				m.reading.faults += faults
				r.reads.Add(reads)
				r.misses.Add(misses)
			}
		}
		m.play(t, r,
			step{nil, reasonCold},
			step{see(0.3, 1000, 300, 0), reasonCold},
			step{see(0.3, 1000, 1, 0), reasonFits}, // all that is wanted is cached
			step{see(0.3, 0, 0, 5), reasonFits},
			step{see(0.3, 0, 0, 500), reasonCold}, // searches move on
			step{see(0.4, 150, 0, 0), reasonCold}, // too few to tell
			step{see(0.4, 150, 0, 0), reasonFits},
			step{see(0.1, 0, 0, 0), reasonCold},     // evicted
			step{see(1, 1000, 900, 0), reasonCold},  // evicted over and over
			step{see(1, 0, 0, 0), reasonFits},       // read through
			step{see(1, 0, 0, 5000), reasonFits},    // someone else's faults
			step{see(0.995, 0, 0, 500), reasonCold}, // the little that is absent is wanted
		)
		m.set(see(1, 1000, 900, 900))
		check(t, r.CatchUp(t.Context()))
		wantReason(t, r, reasonFits)

		m.set(func() { m.cached = 0 })
		addHeap(t, r, 10, nil)
		wantReason(t, r, reasonFits)
		addHeap(t, r, 100, nil)
		wantReason(t, r, reasonCold)
	})
}

func TestABusyIndexThatSeldomMissesStaysMapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(unlimited)
		r := m.reads(t, Config{})
		m.set(func() { m.cached = 0.5 })
		addHeap(t, r, 1000, nil)
		// Each second has 100,000 reads, by whichever path is in use.
		missing := func(n int64) func() {
			return func() {
				if r.Direct() {
					m.reading.faults += n
				} else {
					r.reads.Add(100_000)
					r.misses.Add(n)
				}
			}
		}
		m.play(t, r, step{missing(5000), reasonCold})
		m.play(t, r, slices.Repeat([]step{{missing(100), reasonFits}}, countLasts)...)
		m.play(t, r, step{missing(5000), reasonCold}, step{missing(0), reasonFits})
		// An old count says nothing of the load.
		m.play(t, r, slices.Repeat([]step{{nil, reasonFits}}, countLasts)...)
		m.play(t, r, step{missing(100), reasonCold})
	})
}

// synctest also fails this test if the goroutine outlives the last Close.
func TestOneDecisionASecondForAllIndexes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(unlimited)
		for range 2 {
			m.metered = 0
			var open []*Reads
			for range 100 {
				open = append(open, m.newReads(Config{}))
				addHeap(t, open[0], 1, nil)
				time.Sleep(decisionInterval / 20)
			}
			synctest.Wait()
			for _, r := range open {
				r.Close()
				r.Close()
			}
			time.Sleep(10 * decisionInterval)
			if m.metered != 6 {
				t.Errorf("memory was read %d times, want once at the start and in each of 5 seconds", m.metered)
			}
		}
	})
}

func TestPinsFillThreeQuartersOfTheSpareMemory(t *testing.T) {
	coarse := noise(1, 2*hugePage+100)
	size := int64(len(coarse))
	var m *governor
	m = newGovernor(func() reading {
		m.mu.Lock()
		defer m.mu.Unlock()
		return reading{room: 5*size - m.pinned}
	})
	r := m.newReads(Config{})
	defer r.Close()
	var tiers []*Tier
	wantPins := func(want ...bool) {
		t.Helper()
		check(t, r.CatchUp(t.Context()))
		for i, tier := range tiers {
			if got := tier.Coarse(); (address(got) != address(coarse)) != want[i] || !bytes.Equal(got, coarse) {
				t.Fatalf("tier %d: want the same bytes, with pinned = %v", i, want[i])
			}
		}
	}
	for range 4 {
		tiers = append(tiers, addHeap(t, r, 0, coarse))
	}
	wantPins(true, true, true, false)
	tiers[0].Close()
	tiers = tiers[1:]
	wantPins(true, true, true)
	if got := r.Stats().PinnedBytes; got != 3*size || address(tiers[0].Coarse())%hugePage != 0 {
		t.Errorf("%d bytes are pinned, the first at %#x", got, address(tiers[0].Coarse()))
	}

	r.Close()
	wantPins(true, true, true)
	for _, tier := range tiers {
		tier.Close()
	}
	if m.pinned != 0 || r.Stats().PinnedBytes != 0 {
		t.Errorf("%d bytes stay pinned", m.pinned)
	}
}

func TestWhatIsNotPinned(t *testing.T) {
	m := newMachine(unlimited)
	for name, c := range map[string]struct {
		config Config
		size   int
		want   int64
	}{
		"off":         {Config{NoPin: true}, hugePage, 0},
		"small":       {Config{}, minPin - 1, 0},
		"over budget": {Config{Memory: hugePage * 5 / 4}, hugePage, 0},
		"in budget":   {Config{Memory: hugePage * 3 / 2}, minPin, hugePage},
	} {
		r := m.reads(t, c.config)
		addHeap(t, r, 0, make([]byte, c.size))
		check(t, r.CatchUp(t.Context()))
		if got := r.Stats().PinnedBytes; got != c.want {
			t.Errorf("%s: %d bytes are pinned, want %d", name, got, c.want)
		}
	}
}

func TestCloseStopsACopy(t *testing.T) {
	for _, closeTier := range []bool{true, false} {
		// With no goroutine, the test takes the governor's steps.
		m := newMachine(unlimited)
		m.measure()
		r := &Reads{gov: m.governor, config: Config{Path: Mapped}, budget: NewBudget(0, 0), tiers: map[*Tier]struct{}{}}
		coarse := make([]byte, 4*hugePage)
		tier := addHeap(t, r, 0, coarse)
		if !m.pinSome() || m.pinned != hugePage || address(tier.Coarse()) != address(coarse) {
			t.Fatalf("after one step %d bytes are copied, or a partial copy is in use", m.pinned)
		}
		if closeTier {
			tier.Close()
		} else {
			r.Close()
		}
		m.pinSome()
		if m.pinSome() || m.pinned != 0 || tier.pin != nil {
			t.Errorf("the copy goes on, with %d bytes", m.pinned)
		}
	}
}

func TestCatchUpGivesUpWithItsContext(t *testing.T) {
	r := newMachine(unlimited).reads(t, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.CatchUp(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("CatchUp gives %v", err)
	}
}

func TestIndexesComeAndGoAtOnce(t *testing.T) {
	c := newColumn(t, 3*hugePage, 1<<16)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for round := range 12 {
				r, own := NewReads(Config{Path: Path(round % 3)}), *c
				if round%4 == 0 {
					r.Close()
				}
				s := pick(uint64(worker), 50, 100, own.addTo(t, r))
				s.fetch(t, r)
				if round%4 == 1 && r.CatchUp(t.Context()) != nil ||
					!bytes.Equal(own.tier.Coarse(), c.want[:3*hugePage]) {
					t.Error("CatchUp failed, or the coarse bytes are wrong")
				}
				if round%2 == 0 {
					r.Close()
					s.fetch(t, r)
				}
				own.tier.Close()
				r.Close()
			}
		})
	}
	wg.Wait()
	if g := processGovernor; g.stop != nil || g.pinned != 0 || len(g.unpinned)+len(g.rings.free)+g.rings.lent > 0 {
		t.Errorf("the governor keeps something: %+v", g)
	}
}

func TestBackgroundReadsHaveNoSayInThePath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(unlimited)
		r := m.reads(t, Config{})
		c := newColumn(t, 0, 1<<16).addTo(t, r)
		wantReason(t, r.Aside(), reasonFits)
		m.play(t, r, step{func() { m.cached = 0.995 }, reasonFits})
		aside := r.Aside()
		wantReason(t, aside, reasonCold)
		pick(1, 2*readsEnough, 64, c).fetch(t, aside)
		if n := r.reads.Load(); n != 0 {
			t.Errorf("%d background reads count as the index's own", n)
		}
		wantReason(t, m.reads(t, Config{Path: Mapped}).Aside(), reasonForcedMapped)
	})
}
