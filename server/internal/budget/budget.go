// Package budget shares memory and running slots among the requests in flight.
//
// A request is admitted with the memory that it is expected to need, before its body is read. So excess is refused
// at little cost, and what is admitted can finish. It takes a slot only once its body has arrived. When either is
// short, the requests whose clients have stalled are dropped.
package budget

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// stall is how long one exchange with a client may last while others lack room. It outlasts a lost packet, which
	// TCP sends again after 200 ms.
	stall = 500 * time.Millisecond
	// patience is how long a request waits for room. It outlasts stall, so that stalled clients can't keep one out,
	// and it paces the clients that try again at once.
	patience = stall * 3 / 2
	// A large request waits longer to be admitted, by a second for so many bytes, but not past what clients allow.
	// Each time that it is refused, megabytes of it have been sent for nothing, at the cost of the admitted work.
	patientBytes, mostPatience = 80 << 20, 2500 * time.Millisecond
	// poll is how often it looks. Waking every waiter at every release would cost more, the busier the server is.
	poll = 20 * time.Millisecond
	// growth is the least that a claim grows by, so that most calls of Spend take no lock.
	growth = 128 << 10
	// Writes leave one part in so many of the memory and of the slots to reads.
	reservedPart = 8
)

var (
	// ErrFull says that other requests have taken the room.
	ErrFull = errors.New("too many requests in flight: try again")
	// ErrTooLarge says that a request would not fit even if it were alone.
	ErrTooLarge = errors.New("the request is too large")
)

// Budget is safe for concurrent use.
type Budget struct {
	bytes int64
	slots int

	mu      sync.Mutex
	used    int64
	running int
	claims  map[*Claim]struct{}
	swept   time.Time
}

// New returns a budget of that many bytes and slots.
func New(bytes int64, slots int) *Budget {
	return &Budget{bytes: bytes, slots: slots, claims: map[*Claim]struct{}{}}
}

// InUse returns the number of claims, and the memory that they hold.
func (b *Budget) InUse() (claims int, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.claims), b.used
}

// Claim is what one request holds. Use it from one goroutine at a time.
type Claim struct {
	budget      *Budget
	ctx         context.Context
	held, spent int64
	slots       int // it starts only while fewer are taken
	running     bool

	// These describe the exchange under way, and are guarded by the budget's lock.
	since     time.Time
	interrupt func()
	dropped   bool
}

// Admit returns a claim that holds the expected bytes, which the caller must release. A request is admitted only
// if it leaves room for those in flight to grow, and for smaller ones to get in ahead of its like.
func (b *Budget) Admit(ctx context.Context, expected int64) (*Claim, error) {
	return b.admit(&Claim{budget: b, ctx: ctx, held: min(expected, b.bytes), slots: b.slots}, 0)
}

// AdmitWrite is Admit for a request that may have to wait long for merges or for the disk. Such requests leave
// room for reads, however many of them there are.
func (b *Budget) AdmitWrite(ctx context.Context, expected int64) (*Claim, error) {
	c := &Claim{budget: b, ctx: ctx, held: min(expected, b.bytes), slots: b.slots - b.slots/reservedPart}
	return b.admit(c, b.bytes/reservedPart)
}

func (b *Budget) admit(c *Claim, forReads int64) (*Claim, error) {
	toGrow, forSmaller := min(32*c.held, b.bytes/4), min(4*c.held, b.bytes/4)
	longer := time.Duration(float64(c.held) / patientBytes * float64(time.Second))
	err := b.await(c.ctx, min(patience+longer, mostPatience), func() bool {
		if b.running >= c.slots || b.bytes-b.used < max(c.held, toGrow+forSmaller+forReads) {
			return false
		}
		b.used += c.held
		b.claims[c] = struct{}{}
		return true
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Start takes a slot.
func (c *Claim) Start() error {
	b := c.budget
	return b.await(c.ctx, patience, func() bool {
		c.running = b.running < c.slots
		if c.running {
			b.running++
		}
		return c.running
	})
}

// Spend accounts for n more bytes until the claim is released. The claim grows if it holds too few.
func (c *Claim) Spend(n int) error {
	b := c.budget
	c.spent += int64(n)
	if c.spent <= c.held {
		return nil
	}
	if c.spent > b.bytes {
		return fmt.Errorf("%w: it needs more memory than the limit of %d bytes; send it in parts, or raise "+
			"the server's --request-memory", ErrTooLarge, b.bytes)
	}
	return b.await(c.ctx, patience, func() bool {
		more := min(c.spent-c.held+growth, b.bytes-b.used)
		if c.held+more < c.spent {
			return false
		}
		c.held += more
		b.used += more
		return true
	})
}

// Exchange runs transfer, which moves a few packets to or from the client. If that stalls while room is short,
// interrupt is called on another goroutine to end it, and the error is ErrFull.
func (c *Claim) Exchange(transfer func() error, interrupt func()) error {
	b := c.budget
	b.mu.Lock()
	c.since, c.interrupt = time.Now(), interrupt
	b.mu.Unlock()
	err := transfer()
	b.mu.Lock()
	defer b.mu.Unlock()
	c.interrupt = nil
	if c.dropped {
		return ErrFull
	}
	return err
}

// Release gives back all that the claim holds.
func (c *Claim) Release() {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.claims, c)
	b.used -= c.held
	if c.running {
		b.running--
	}
}

// await calls take, under the lock, until it succeeds. The wait is limited, since two claims that each hold a part
// of the memory may be waiting for each other.
func (b *Budget) await(ctx context.Context, limit time.Duration, take func() bool) error {
	for start := time.Now(); !b.try(take); {
		if time.Since(start) > limit {
			return ErrFull
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
	return nil
}

// try drops the stalled claims if take fails.
func (b *Budget) try(take func() bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if take() {
		return true
	}
	b.dropStalled()
	return false
}

// DropStalled ends the exchanges with clients that have stalled, for the sake of something else that they hold.
func (b *Budget) DropStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropStalled()
}

func (b *Budget) dropStalled() {
	now := time.Now()
	if now.Sub(b.swept) < poll {
		return
	}
	b.swept = now
	for c := range b.claims {
		if c.interrupt != nil && now.Sub(c.since) > stall {
			c.interrupt()
			c.interrupt, c.dropped = nil, true
		}
	}
}
