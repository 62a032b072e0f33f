package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// beatsPerLease is how often a holder renews, and a standby looks, in a lease's duration. More would survive more
// failed requests, and cost more of them.
const beatsPerLease = 3

const (
	defaultLease = 15 * time.Second
	leastLease   = 10 * time.Millisecond
)

// LeaseConfig says how to take a lease.
type LeaseConfig struct {
	// Duration is how long standbys wait after the holder's last renewal. The default is 15 seconds.
	Duration time.Duration
	Wait     bool // until the holder releases it or stops renewing it
	TakeOver bool // at once
	Logger   *slog.Logger
}

// A Lease says which process may claim the indexes under a place. It only decides when to take over: the fences
// keep the indexes safe, whatever the clocks do. The methods that Dir uses accept a nil Lease.
type Lease struct {
	config  LeaseConfig
	folder  Place
	term    uint64
	beat    beat
	renewed atomic.Pointer[time.Time] // when the last renewal began

	lost    chan struct{}
	lose    func()
	stop    context.CancelFunc
	beating sync.WaitGroup
}

// beat is the object of a term, which its holder overwrites.
type beat struct {
	Holder       segment.ID `json:"holder"`
	Count        uint64     `json:"count"`
	Milliseconds int64      `json:"milliseconds"`
	Released     bool       `json:"released,omitzero"`
}

func (b beat) encode() []byte {
	data, _ := json.Marshal(b) // it has nothing that can fail
	return data
}

// TakeLease takes the lease of a place, and renews it until Release. While another holds it, and unless told
// otherwise, it fails with iopath.ErrLocked.
func (p Place) TakeLease(ctx context.Context, config LeaseConfig) (*Lease, error) {
	config.Duration = cmp.Or(config.Duration, defaultLease)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Duration < leastLease {
		return nil, errs.Invalid("a lease must last %v or more, not %v", leastLease, config.Duration)
	}
	if err := p.checkConditions(ctx); err != nil {
		return nil, err
	}
	l := &Lease{config: config, folder: p.In(leaseFolder), lost: make(chan struct{})}
	l.beat = beat{Holder: segment.NewID(), Milliseconds: config.Duration.Milliseconds()}
	l.lose = sync.OnceFunc(func() { close(l.lost) })
	var watch watch
	for {
		won, err := l.try(ctx, &watch)
		switch {
		case won:
			ctx, l.stop = context.WithCancel(context.Background())
			l.beating.Go(func() { l.renewUntilReleased(ctx) })
			return l, nil
		case err != nil && (watch.since.IsZero() || ctx.Err() != nil):
			return nil, err
		case err != nil: // a standby outlasts trouble, once it has seen that its settings work
			config.Logger.Warn("the lease could not be read or taken", "error", err)
		case !config.Wait && !config.TakeOver:
			return nil, p.locked()
		}
		holders := time.Duration(watch.beat.Milliseconds) * time.Millisecond
		if err := pause(ctx, min(cmp.Or(holders, config.Duration), config.Duration)); err != nil {
			return nil, err
		}
	}
}

// pause waits from one beat of a lease to the next.
func pause(ctx context.Context, lease time.Duration) error {
	select {
	case <-time.After(lease / beatsPerLease):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// watch is what a standby has seen. It times the holder by its own clock, so the two need not agree.
type watch struct {
	beat  beat
	since time.Time
}

// try takes the next term if the present one is over.
func (l *Lease) try(ctx context.Context, w *watch) (won bool, err error) {
	start := time.Now()
	at, err := l.folder.position(ctx)
	if err != nil {
		return false, err
	}
	if at.head > 0 && !l.config.TakeOver {
		now, err := l.read(ctx, at.head)
		if errors.Is(err, fs.ErrNotExist) { // another has just taken it
			return false, nil
		} else if err != nil {
			return false, err
		}
		if now != w.beat {
			w.beat, w.since = now, time.Now()
		}
		if !now.Released && now.Holder != l.beat.Holder && start.Sub(w.since).Milliseconds() < now.Milliseconds {
			return false, nil
		}
	}
	l.term = at.top + 1
	won, _, err = l.object(l.term).create(ctx, l.beat.encode())
	if !won {
		return false, err
	}
	// An old term's number may have come free again.
	if now, err := l.folder.position(ctx); err != nil || now.top != l.term {
		return false, err
	}
	l.renewed.Store(&start)
	if at.head > 0 {
		_ = l.object(at.head).remove(ctx) // it does no harm where it stays
	}
	return true, nil
}

func (l *Lease) object(term uint64) Place { return l.folder.In(numberName(term)) }

func (l *Lease) read(ctx context.Context, term uint64) (b beat, err error) {
	data, err := l.object(term).read(ctx)
	if err == nil && (json.Unmarshal(data, &b) != nil || b.Milliseconds <= 0) {
		err = errs.Corrupt(l.object(term).URL, "it is no lease")
	}
	return b, err
}

func (l *Lease) renewUntilReleased(ctx context.Context) {
	for pause(ctx, l.config.Duration) == nil {
		err := l.renew(ctx)
		if errors.Is(err, ErrTakenOver) {
			return
		}
		if err != nil && ctx.Err() == nil {
			l.config.Logger.Warn("the lease could not be renewed", "error", err)
		}
	}
}

func (l *Lease) renew(ctx context.Context) error {
	// A request that has stalled must not use up the lease.
	ctx, cancel := context.WithTimeout(ctx, max(l.config.Duration/beatsPerLease, time.Second))
	defer cancel()
	start := time.Now()
	if err := l.confirm(ctx); err != nil {
		return err
	}
	l.beat.Count++
	if err := l.object(l.term).put(ctx, bytes.NewReader(l.beat.encode())); err != nil {
		return err
	}
	l.renewed.Store(&start)
	return nil
}

// confirm asks the store whether the term is still the newest.
func (l *Lease) confirm(ctx context.Context) error {
	if l == nil {
		return nil
	}
	if !l.isLost() {
		at, err := l.folder.position(ctx)
		if err != nil || at.top == l.term {
			return err
		}
	}
	l.lose()
	return l.folder.takenOver()
}

// check is confirm, but makes no request until a standby may have found the lease expired.
func (l *Lease) check(ctx context.Context) error {
	if l != nil && !l.isLost() && time.Since(*l.renewed.Load()) < l.config.Duration {
		return nil
	}
	return l.confirm(ctx)
}

// covers reports whether a place lies within the lease's own. A backup that it guards may lie in another store.
func (l *Lease) covers(p Place) bool {
	return l != nil && strings.HasPrefix(p.URL+"/", strings.TrimSuffix(l.folder.URL, leaseFolder))
}

func (l *Lease) isLost() bool {
	select {
	case <-l.lost:
		return true
	default:
		return false
	}
}

// Lost is closed once another process is known to have the lease, or it has been released.
func (l *Lease) Lost() <-chan struct{} { return l.lost }

// Release lets a standby take the lease without waiting for it to expire.
func (l *Lease) Release(ctx context.Context) error {
	l.stop()
	l.beating.Wait()
	if l.isLost() {
		return nil
	}
	l.lose()
	last := l.beat
	last.Released = true
	return l.object(l.term).put(ctx, bytes.NewReader(last.encode()))
}
