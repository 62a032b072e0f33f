package service

import (
	"context"

	"golang.org/x/sync/semaphore"
)

const (
	// maxRunningJobs limits the snapshots that are being made or restored. More would only share the same disk,
	// and each takes scratch space.
	maxRunningJobs = 2
	// maxJobs limits those and the ones that wait their turn.
	maxJobs = 64
	// maxUploads limits the archives that are arriving, each of which holds files open. They go at their clients' pace,
	// and so don't count as running.
	maxUploads = 16
)

// jobs are the work that goes on when its client has gone, until the service closes.
type jobs struct {
	ctx                         context.Context
	accepted, running, arriving *semaphore.Weighted
}

func newJobs(ctx context.Context) jobs {
	return jobs{
		ctx: ctx, accepted: semaphore.NewWeighted(maxJobs), running: semaphore.NewWeighted(maxRunningJobs),
		arriving: semaphore.NewWeighted(maxUploads),
	}
}

// inTurn runs work once few enough others are running.
func (j jobs) inTurn(ctx context.Context, work func() error) error {
	if err := j.running.Acquire(ctx, 1); err != nil {
		return err
	}
	defer j.running.Release(1)
	return work()
}

// wait returns once the jobs, whose context must have ended, are over.
func (j jobs) wait() {
	_ = j.accepted.Acquire(context.Background(), maxJobs) // only a context can fail it
	j.accepted.Release(maxJobs)
}

// job runs work with a call of its own for the same collection, and a scratch folder that it then removes, as it
// does if work never starts. It returns at once unless wait is set. A failure that nobody waits for is logged.
func (c *Call) job(what, scratch string, wait bool, work func(*Call) error) error {
	s := c.service
	if !s.jobs.accepted.TryAcquire(1) {
		s.discard(scratch)
		return Overloaded.Errorf("%d snapshots are being made or restored already: try again", maxJobs)
	}
	own := s.Begin(s.jobs.ctx, c.name, func(int) error { return nil }) // the few that run take little memory
	result, abandoned := make(chan error), make(chan struct{})
	defer close(abandoned)
	go func() {
		defer s.jobs.accepted.Release(1)
		err := s.jobs.inTurn(own.ctx, func() error {
			defer s.discard(scratch)
			defer own.End()
			return work(own)
		})
		if err != nil && own.ctx.Err() != nil {
			err = ErrShutDown // and the next start removes the scratch folder, if that is left
		}
		select {
		case result <- err:
		case <-abandoned:
			if err != nil {
				s.Logger.Error("cannot "+what, "collection", own.name, "error", own.Describe(err))
			}
		}
	}()
	if !wait {
		return nil
	}
	select {
	case err := <-result:
		return err
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}
