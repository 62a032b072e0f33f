package segivf

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/remote"
)

// LeaseOptions says how to take a Lease.
type LeaseOptions struct {
	// Duration is how long standbys wait after the holder's last renewal. It is renewed three times in that time,
	// with two requests each. The default is 15 seconds.
	Duration time.Duration
	// Wait makes the caller a standby: it waits until the holder releases the lease, or stops renewing it.
	Wait bool
	// Logger receives errors of background work. The default is silent.
	Logger *slog.Logger
}

const (
	defaultLease = 15 * time.Second
	leastLease   = 10 * time.Millisecond
)

// A Lease elects one process to write to any number of indexes, which name it in [Location.Lease]. It only decides when
// to take over. No commit is lost if a clock is wrong or the holder has merely been paused.
type Lease struct{ inner *remote.Lease }

// TakeLease takes the lease of a folder in a bucket, and renews it in the background. While another process has it,
// TakeLease fails with ErrLocked, unless the options say Wait or the location says TakeOver.
func (l Location) TakeLease(ctx context.Context, o LeaseOptions) (*Lease, error) {
	place, err := l.place()
	if err != nil {
		return nil, err
	}
	config := remote.LeaseConfig{Duration: cmp.Or(o.Duration, defaultLease), Wait: o.Wait, TakeOver: l.TakeOver}
	if config.Duration < leastLease {
		return nil, errs.Invalid("a lease must last %v or more, not %v", leastLease, o.Duration)
	}
	config.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	inner, err := place.TakeLease(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Lease{inner}, nil
}

// Lost is closed once another process is known to have the lease, and by Release.
func (l *Lease) Lost() <-chan struct{} { return l.inner.Lost() }

// Release ends the renewals, and lets a standby in without its wait. Close the indexes first.
func (l *Lease) Release(ctx context.Context) error { return l.inner.Release(ctx) }

func (l *Lease) held() *remote.Lease {
	if l == nil {
		return nil
	}
	return l.inner
}
