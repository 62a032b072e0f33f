package writer

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/merge"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

const (
	// MaxMerges is how many merges one writer runs at once in the background.
	MaxMerges = 3
	// A merge starts beside others only if it is this many times smaller, and gets as much less memory.
	// Small segments then keep merging during a long merge, and two long ones never compete.
	sideMergeRatio = 4

	// The wait before failed work is tried again doubles from the first of these to the last.
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// worker does the work that a scheduler starts.
type worker interface {
	merge(*task) error
	// chore returns the small job that a set calls for next, or nil. It must not call the scheduler.
	chore(set *segment.Set, merging bool, damaged map[segment.ID]bool) func(context.Context) error
	// ended follows each merge and chore. Its error is that of background work that failed.
	ended(error)
}

// task is a merge that has claimed its inputs.
type task struct {
	ctx     context.Context
	cancel  context.CancelFunc
	paced   atomic.Pointer[paced] // ctx for its build, once it has its turn
	set     *segment.Set          // keeps the inputs and peers open
	inputs  []segment.Member
	divisor int64 // of the memory for a merge
	compact bool  // a caller waits for it
}

// scheduler starts merges, and one chore at a time. No goroutine runs while there is no work.
type scheduler struct {
	life    *lifetime
	current *segment.Current
	slots   *turns
	served  int64 // for slots
	worker  worker
	pausing sync.Mutex   // held throughout a pause, and taken before mu
	stalled atomic.Int64 // writes that wait for merges

	mu        sync.Mutex
	changed   chan struct{} // closed and replaced when work ends
	tasks     []*task
	stopChore context.CancelFunc // not nil while a chore runs
	paused    bool
	damaged   map[segment.ID]bool // left out of merges, so that the others can go on

	// What has failed rests until the retry, and all else goes on.
	resting    map[segment.ID]bool
	choreRests bool
	retry      *time.Timer
	backoff    time.Duration
}

func newScheduler(life *lifetime, current *segment.Current, slots *turns, w worker) *scheduler {
	return &scheduler{
		life: life, current: current, slots: slots, worker: w, changed: make(chan struct{}),
		damaged: map[segment.ID]bool{}, resting: map[segment.ID]bool{},
	}
}

// poke starts the work that the current set calls for.
func (s *scheduler) poke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.schedule()
}

// schedule is poke for a caller who holds mu.
func (s *scheduler) schedule() {
	if s.paused || !s.life.begin() {
		return
	}
	defer s.life.done()
	set, err := s.current.Acquire()
	if err != nil {
		return
	}
	defer set.Release()
	for t := s.choose(set); t != nil; t = s.choose(set) {
		s.life.active.Go(func() { s.finish(t, s.run(t)) })
	}
	if s.stopChore != nil || s.choreRests {
		return
	}
	if chore := s.worker.chore(set, len(s.tasks) > 0, s.damaged); chore != nil {
		ctx, stop := context.WithCancel(s.life.ctx)
		s.stopChore = stop
		s.life.active.Go(func() { s.finish(nil, chore(ctx)) })
	}
}

func candidates(schema segment.Schema, members []segment.Member) []merge.Candidate {
	list := make([]merge.Candidate, len(members))
	for i, m := range members {
		outdated := schema.Outdated(m.Segment)
		list[i] = merge.Candidate{
			Live: m.Live(), Deleted: m.Deletes.Count(), Stale: outdated && schema.Stale(m.Segment), Outdated: outdated,
		}
	}
	return list
}

// choose claims the next merge, if there is one. The caller holds mu.
func (s *scheduler) choose(set *segment.Set) *task {
	if len(s.tasks) >= MaxMerges {
		return nil
	}
	limit, divisor := math.MaxInt, int64(1)
	for _, t := range s.tasks {
		limit, divisor = min(limit, liveRows(t.inputs)/sideMergeRatio), max(divisor, t.divisor*sideMergeRatio)
	}
	free := slices.DeleteFunc(slices.Clone(set.Members), func(m segment.Member) bool {
		claims := func(t *task) bool { return indexOf(t.inputs, m.Name) >= 0 }
		return s.damaged[m.Name] || s.resting[m.Name] || slices.ContainsFunc(s.tasks, claims)
	})
	nexts := func(m segment.Member) segbuild.Nexts { return segbuild.NextsOf(set.Schema, m) }
	keys, groups := segbuild.Apart(free, nexts)
	for _, key := range keys {
		if chosen := merge.Choose(candidates(set.Schema, groups[key]), limit); chosen != nil {
			return s.claim(s.life.ctx, &task{set: set, divisor: divisor}, groups[key], chosen)
		}
	}
	return nil
}

// claim gives a task some of the members. The caller holds mu.
func (s *scheduler) claim(ctx context.Context, t *task, members []segment.Member, chosen []int) *task {
	t.set.Retain()
	t.ctx, t.cancel = context.WithCancel(ctx)
	for _, i := range chosen {
		t.inputs = append(t.inputs, members[i])
	}
	s.tasks = append(s.tasks, t)
	return t
}

// run merges, once it is the task's turn.
func (s *scheduler) run(t *task) error {
	return s.inTurn(t.ctx, liveRows(t.inputs), t.compact, func(ctx *paced) error {
		t.paced.Store(ctx)
		return s.worker.merge(t)
	})
}

// inTurn does the work of a merge in one of the slots. Unless someone waits for it, it gives way to searches.
func (s *scheduler) inTurn(ctx context.Context, rows int, awaited bool, work func(*paced) error) error {
	turn := s.slots.join(&s.served, rows)
	defer s.slots.leave(turn)
	select {
	case <-turn.granted:
	case <-ctx.Done():
		return ctx.Err()
	}
	urgent := func() bool { return awaited || s.stalled.Load() > 0 }
	return work(&paced{Context: ctx, turns: s.slots, turn: turn, urgent: urgent, resumed: time.Now()})
}

// finish ends a task, or the chore if t is nil, and looks for more work.
func (s *scheduler) finish(t *task, err error) {
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	if t != nil {
		t.cancel()
		t.set.Release()
	}
	s.worker.ended(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t == nil {
		s.stopChore()
		s.stopChore, s.choreRests = nil, err != nil
	} else {
		s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == t })
		for i := 0; err != nil && i < len(t.inputs); i++ {
			s.resting[t.inputs[i].Name] = true
		}
	}
	if err != nil && s.retry == nil {
		s.backoff = min(max(2*s.backoff, firstRetry), lastRetry)
		s.retry = s.life.after(s.backoff, s.retryNow)
	}
	s.schedule()
	// Small work that succeeds must not hurry a large merge that keeps filling the disk.
	if s.idle() && s.retry == nil {
		s.backoff = 0
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *scheduler) idle() bool { return len(s.tasks) == 0 && s.stopChore == nil }

func (s *scheduler) retryNow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retry != nil {
		s.retry.Stop()
	}
	s.retry, s.choreRests = nil, false
	clear(s.resting)
	s.schedule()
}

// quarantine keeps a damaged segment out of background merges.
func (s *scheduler) quarantine(name segment.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged[name] = true
}

// pause cancels all work, and starts none until resume is called. It does not wait for that work to end.
func (s *scheduler) pause() (resume func()) {
	s.pausing.Lock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = true
	for _, t := range s.tasks {
		t.cancel()
	}
	if s.stopChore != nil {
		s.stopChore()
	}
	return func() {
		defer s.pausing.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.paused = false
		s.schedule()
	}
}

// compact runs, on the caller's goroutine, the merges that bring a set down to n segments.
// The caller has paused, and acquired the set since. compact resumes once it has its claims.
func (s *scheduler) compact(ctx context.Context, set *segment.Set, n int, resume func()) (err error) {
	var claimed []*task
	s.mu.Lock()
	for _, chosen := range merge.Compact(candidates(set.Schema, set.Members), n) {
		claimed = append(claimed, s.claim(ctx, &task{set: set, divisor: 1, compact: true}, set.Members, chosen))
	}
	s.mu.Unlock()
	set.Release()
	resume()
	for _, t := range claimed {
		if err == nil {
			err = s.run(t)
		}
		s.finish(t, nil)
	}
	return err
}

// running counts the merges that don't wait for a slot.
func (s *scheduler) running() (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		if t.paced.Load() != nil {
			count++
		}
	}
	return count
}

// await waits until done, which it calls under mu, reports true. It returns how long that took.
func (s *scheduler) await(ctx context.Context, done func() bool) (waited time.Duration, err error) {
	for start := time.Now(); ; waited = time.Since(start) {
		s.mu.Lock()
		finished, changed := done(), s.changed
		s.mu.Unlock()
		if finished {
			return waited, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return time.Since(start), ctx.Err()
		}
	}
}

// awaitIdle retries at once whatever has failed, and waits until nothing is running.
func (s *scheduler) awaitIdle(ctx context.Context) error {
	s.retryNow()
	_, err := s.await(ctx, s.idle)
	return err
}

// stall is the back-pressure: it waits while there are too many segments and merges are at work on them.
func (s *scheduler) stall(ctx context.Context) (time.Duration, error) {
	if len(s.current.Peek().Members) < merge.Backlog {
		return 0, nil
	}
	s.stalled.Add(1)
	defer s.stalled.Add(-1)
	return s.await(ctx, func() bool {
		set := s.current.Peek()
		return len(s.tasks) == 0 || !merge.Behind(candidates(set.Schema, set.Members))
	})
}
