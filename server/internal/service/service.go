// Package service keeps collections of points in a directory, and answers calls about them as Qdrant does. It knows
// no protocol. A front end begins a Call for each request, translates the request for one of the call's methods,
// and encodes what that returns.
//
// The directory is the only list of collections. One is opened when a call needs it, and closed when it is idle or
// another needs its place.
package service

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hosted"
)

// Options configure a Service. No limit may be zero.
type Options struct {
	// Engine opens every collection.
	Engine segivf.Options
	// Hosted, unless it is nil, is served in place of a location. The engine must then be read-only.
	Hosted *hosted.Collection
	// Follow is how far a read-only service may be behind the writer.
	Follow time.Duration
	// MaxOpen and OpenMemory limit the open collections, and the heap that they take while nothing is written.
	MaxOpen    int
	OpenMemory int64
	// Standby and Lease are for a bucket. A standby follows the writer until that one's lease, which lasts so long or
	// else the engine's default, runs out.
	Standby bool
	Lease   time.Duration
	// CloseAfter is how long a collection stays open without a call.
	CloseAfter time.Duration
	// EditStep is about how much memory an edit by filter takes at a time.
	EditStep int
	// SlowQuery, if positive, is the time from which a call's searches are logged.
	SlowQuery time.Duration
	// MaxSnapshotBytes limits an archive that is restored.
	MaxSnapshotBytes int64
	// MachineMemory is what a limit in percent of the memory is a share of.
	MachineMemory uint64
	Logger        *slog.Logger
}

const (
	// turnsPerCore limits the calls at the engine at once, whose working memory no call can estimate. More than one
	// for each core keeps the cores busy while some wait for the disk.
	turnsPerCore = 8
	// maxVisits limits the work on folders that are not open, such as making one, for the sake of its descriptors.
	maxVisits = 8
)

// Service is the collections in a directory. It is safe for concurrent use.
type Service struct {
	Options
	home  home
	leads atomic.Bool  // it is the one that writes
	term  atomic.Int64 // counts the times that it has ceased to be

	own     objects
	aliases aliases
	jobs    jobs

	turns, visits *semaphore.Weighted
	places        *semaphore.Weighted // one for each collection that is open, opening or closing

	changing sync.RWMutex // shared while folders are opened, closed, made or removed, and held alone by Close
	closed   atomic.Bool
	stop     context.CancelFunc
	upkeep   sync.WaitGroup

	mu       sync.Mutex
	folders  map[string]*folder       // those that calls hold, or that are known to have a collection
	staying  map[*collection]struct{} // open, and not chosen for closing
	arriving int                      // collections that are opening, or wait for a place
	opens    int64
	failures int64
}

// Open returns the service for a directory or a bucket. Unless it is read-only it creates and locks a directory, or
// takes a bucket's lease. The context bounds only the opening.
func Open(ctx context.Context, at segivf.Location, o Options) (*Service, error) {
	s := &Service{
		Options: o,
		turns:   semaphore.NewWeighted(int64(turnsPerCore * runtime.GOMAXPROCS(0))),
		visits:  semaphore.NewWeighted(maxVisits),
		places:  semaphore.NewWeighted(int64(o.MaxOpen)),
		folders: map[string]*folder{},
		staying: map[*collection]struct{}{},
	}
	var err error
	s.home, err = openHome(ctx, at, o)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	s.own, s.stop, s.jobs = s.home.own(), stop, newJobs(life)
	s.aliases.table.Store(new(aliasTable))
	s.aliases.loaded.set(time.Now().Add(-o.Follow))
	s.aliases.used.set(time.Now().Add(-s.interest()))
	switch b, remote := s.home.(*bucket); {
	case remote && o.Engine.ReadOnly: // which reads the aliases when it needs them
	case remote:
		err = s.elect(ctx, b, at.TakeOver)
	case o.Engine.ReadOnly:
		err = s.loadAliases(ctx)
	default:
		err = s.lead(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.upkeep.Go(func() { s.tend(life) })
	return s, nil
}

func (s *Service) scratch() string { return s.home.scratch() }

func (s *Service) discard(scratch string) { discard(s.Logger, scratch) }

// change runs apply unless the service is closed. Close waits for it, so it must not wait for a call.
func (s *Service) change(apply func() error) error {
	s.changing.RLock()
	defer s.changing.RUnlock()
	if s.closed.Load() {
		return ErrShutDown
	}
	return apply()
}

// visit is change, for work that opens files outside any collection's place.
func (s *Service) visit(ctx context.Context, apply func() error) error {
	if err := s.visits.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.visits.Release(1)
	return s.change(apply)
}

// Closed reports whether Close has been called.
func (s *Service) Closed() bool { return s.closed.Load() }

// Close commits and closes every open collection, without waiting for the calls that use it.
func (s *Service) Close() error {
	s.stop()
	s.upkeep.Wait()
	s.jobs.wait()
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed.Swap(true) {
		return nil
	}
	var closing errgroup.Group
	closing.SetLimit(maxVisits)
	for _, f := range s.known() {
		closing.Go(func() error { return s.shut(f.open.Load()) })
	}
	return errors.Join(closing.Wait(), s.closeHome())
}
