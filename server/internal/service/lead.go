package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/remote"
)

// standbyPause is how long a standby rests after it has failed to take the lease.
const standbyPause = time.Second

// elect makes the service the writer of a bucket, or else its standby if the options allow that.
func (s *Service) elect(ctx context.Context, b *bucket, takeOver bool) error {
	lease, err := b.takeLease(ctx, remote.LeaseConfig{Duration: s.Lease, TakeOver: takeOver})
	if err == nil {
		err = s.lead(ctx)
	} else if s.Standby && errors.Is(err, segivf.ErrLocked) {
		s.Logger.Info("standing by: another server writes")
		err = nil
	}
	if err == nil {
		s.upkeep.Go(func() { s.keepRole(s.jobs.ctx, b, lease) })
	}
	return err
}

// lead begins to take writes.
func (s *Service) lead(ctx context.Context) error {
	if err := s.own.tidy(ctx); err != nil {
		s.Logger.Warn("cannot remove unfinished files", "error", err)
	}
	if err := s.own.remove(ctx, backupMark); err != nil { // or else a backup could undo acknowledged writes
		return fmt.Errorf("remove %s: %w", s.own.at(backupMark), err)
	}
	s.aliases.mu.Lock()
	defer s.aliases.mu.Unlock()
	err := s.loadAliases(ctx)
	s.leads.Store(err == nil)
	return err
}

// keepRole follows the lease, which is nil while another has it, until ctx ends.
func (s *Service) keepRole(ctx context.Context, b *bucket, lease *remote.Lease) {
	for ctx.Err() == nil {
		if lease != nil {
			select {
			case <-ctx.Done():
				return
			case <-lease.Lost():
			}
			s.leads.Store(false)
			s.term.Add(1)
			s.Logger.Error("another server has taken over, and this one now only reads")
		}
		if err := b.releaseLease(); err != nil {
			s.Logger.Warn("cannot release the lease", "error", err)
		}
		if !s.Standby {
			return
		}
		lease = s.standBy(ctx, b)
	}
}

// standBy returns the lease once the service writes, or nil after a failure.
func (s *Service) standBy(ctx context.Context, b *bucket) *remote.Lease {
	lease, err := b.takeLease(ctx, remote.LeaseConfig{Duration: s.Lease, Wait: true})
	if err == nil {
		err = s.lead(ctx)
	}
	if err == nil {
		s.Logger.Info("taking over: this server now writes")
		return lease
	}
	if ctx.Err() == nil {
		s.Logger.Error("cannot take over", "error", err)
	}
	select {
	case <-ctx.Done():
	case <-time.After(standbyPause):
	}
	return nil
}

// outdated reports whether a collection was opened for writing under a lease that has been lost, or has since
// been taken by another writer.
func (s *Service) outdated(col *collection) bool {
	return !col.follows() && (col.term != s.term.Load() || col.taken.Load())
}

// stillWrites reports whether a collection that is open for writing is not outdated. If the call must see all writes,
// it asks the bucket, since the lease tells of a takeover only later. An empty commit does that.
func (c *Call) stillWrites(col *collection) (bool, error) {
	s := c.service
	if s.outdated(col) || c.since.IsZero() || c.writes || !s.home.remote() {
		return !s.outdated(col), nil
	}
	err := col.index.Write(c.ctx, new(segivf.Batch))
	if err == nil {
		err = col.committed(col.index.Commit(context.WithoutCancel(c.ctx)))
	}
	switch {
	case s.outdated(col):
		return false, nil
	case err != nil:
		return false, cmp.Or(c.ctx.Err(), c.cannotCatchUp(err))
	}
	return true, nil
}

// committed notes how a commit has ended, and returns its error.
func (c *collection) committed(err error) error {
	if errors.Is(err, segivf.ErrTakenOver) {
		c.taken.Store(true)
	}
	return err
}

var errNotWriter = Unavailable.Errorf("another server writes to this bucket")

// Writable says why no write can succeed, if none can. A front end asks before it decodes one.
func (s *Service) Writable() error {
	switch {
	case s.Hosted != nil:
		return ReadOnly.Errorf("this server is read-only: `%s` is a table, so write to the table", s.Hosted.Name)
	case s.Engine.ReadOnly:
		return ReadOnly.Errorf("this server is read-only")
	case !s.leads.Load():
		return errNotWriter
	}
	return nil
}

// closeHome lets the next writer in.
func (s *Service) closeHome() (err error) {
	if b, ok := s.home.(*bucket); ok {
		err = b.releaseLease()
	}
	return cmp.Or(err, s.home.Close())
}
