package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
)

// traffic is requests from some connections, each of which waits for its answers.
type traffic struct {
	connections int
	// It ends after this long or this many, whichever is set. Each connection sends at least one in any duration.
	duration time.Duration
	requests int
	// interval, if set, is the time between the starts of two requests, from whichever connections.
	interval time.Duration
}

// Outcome is what some requests got.
type Outcome struct {
	Name       string  `json:"name,omitempty"`
	Seconds    float64 `json:"seconds"`
	Done       int     `json:"done"`
	Refused    int     `json:"refused"` // with 429 or 503
	Errors     int     `json:"errors"`
	FirstError string  `json:"first_error,omitempty"`

	times []time.Duration // of those done
	// longestWait is from when a request of paced traffic was due until its answer. Unlike times, it shows a backlog.
	longestWait time.Duration
}

// run calls send with each request's number.
func (t traffic) run(ctx context.Context, send func(n int) error) (outcome Outcome) {
	var (
		mu          sync.Mutex
		sent        atomic.Int64
		connections sync.WaitGroup
	)
	start := time.Now()
	next := func() (n int, ok bool) {
		n = int(sent.Add(1)) - 1
		due := time.Duration(n) * t.interval
		if t.duration == 0 && n >= t.requests {
			return n, false
		}
		late := t.duration > 0 && n >= t.connections && max(due, time.Since(start)) >= t.duration
		return n, !late && sleep(ctx, due-time.Since(start)) == nil
	}
	for range t.connections {
		connections.Go(func() {
			for n, ok := next(); ok; n, ok = next() {
				began := time.Now()
				err := send(n)
				took, waited := time.Since(began), time.Since(start)-time.Duration(n)*t.interval
				mu.Lock()
				outcome.note(took, err)
				outcome.longestWait = max(outcome.longestWait, waited)
				mu.Unlock()
			}
		})
	}
	connections.Wait()
	outcome.Seconds = time.Since(start).Seconds()
	return outcome
}

func (o *Outcome) note(took time.Duration, err error) {
	switch {
	case errors.Is(err, errRefused):
		o.Refused++
	case err != nil:
		o.Errors++
		o.FirstError = cmp.Or(o.FirstError, err.Error())
	default:
		o.Done, o.times = o.Done+1, append(o.times, took)
	}
}

func (o *Outcome) add(other Outcome) {
	o.Seconds, o.Done, o.times = o.Seconds+other.Seconds, o.Done+other.Done, append(o.times, other.times...)
	o.Refused, o.Errors = o.Refused+other.Refused, o.Errors+other.Errors
	o.FirstError = cmp.Or(o.FirstError, other.FirstError)
	o.longestWait = max(o.longestWait, other.longestWait)
}

// failure is an error unless every request was done.
func (o Outcome) failure() error {
	if o.Refused+o.Errors == 0 {
		return nil
	}
	return fmt.Errorf("the server failed requests that the workload needs: %v", o)
}

func (o Outcome) String() string {
	text := fmt.Sprintf("%d done, %s/s", o.Done, figure(ratio(float64(o.Done), o.Seconds)))
	if o.Refused+o.Errors > 0 {
		text += strings.TrimRight(fmt.Sprintf("; %d refused; %d errors %s", o.Refused, o.Errors, o.FirstError), " ")
	}
	return text
}

// memoryInterval is how often a server's memory is read. Go keeps the pages of a peak for far longer.
const memoryInterval = 20 * time.Millisecond

// watchMemory shows a task's progress until peaks is called. That returns the server's peak of resident anonymous
// memory in each of some equal parts of a duration. The last part takes in any time beyond it.
func (r Runner) watchMemory(task string, h *host, duration time.Duration, parts int) (peaks func() []int64) {
	seen, start := make([]int64, parts), time.Now()
	stop := repeat(memoryInterval, func() error {
		elapsed := time.Since(start)
		r.progress(task, int(elapsed.Milliseconds()), int(duration.Milliseconds()))
		peak := &seen[min(int(time.Duration(parts)*elapsed/duration), parts-1)]
		*peak = max(*peak, h.memory())
		return nil
	})
	return func() []int64 {
		_ = stop() // the watch never fails
		return seen
	}
}

func (h *host) memory() int64 { return int64(anonymousBytes(h.process.Process.Pid)) }

// cpuSeconds is zero where the system doesn't tell.
func (h *host) cpuSeconds() float64 {
	process, err := procfs.NewProc(h.process.Process.Pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return stat.CPUTime()
}

func listMegabytes(sizes []int64) string {
	texts := make([]string, len(sizes))
	for i, size := range sizes {
		texts[i] = megabytes(size)
	}
	return strings.Join(texts, ", ") + " MB"
}
