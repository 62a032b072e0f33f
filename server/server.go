// Package server serves a directory of indexes through Qdrant's API, by REST and gRPC.
//
//	s, err := server.Open("data", server.Options{APIKey: key})
//	if err != nil { ... }
//	defer s.Close()
//	mux.Handle("/vectors/", http.StripPrefix("/vectors", s))
//	go s.ServeGRPC(ctx, listener, nil)
//
// A write is answered only once it is committed. docs/server.md lists the routes and limits.
package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/internal/hosted"
	"github.com/segivf/segivf/server/internal/allowlist"
	"github.com/segivf/segivf/server/internal/budget"
	"github.com/segivf/segivf/server/internal/service"
)

// Options configure a Server. A zero field means its default.
type Options struct {
	// APIKey must come with every request but those for the version and health, as the
	// api-key header or a bearer token. Without one, requests that a web page could have
	// forged are refused: those with a foreign Origin or Host.
	APIKey string
	// ReadOnlyAPIKey is a second key, which allows only the requests that change nothing.
	// If it is the only one, nothing can be changed.
	ReadOnlyAPIKey string
	// Hosts are the names by which a server without a key may be reached, besides
	// localhost and IP addresses.
	Hosts []string

	// RestoreFrom lists the folders and the HTTP or HTTPS URLs under which a client may name a snapshot to restore.
	// Without any, it can only upload one or name one of the server's own.
	RestoreFrom []string

	// ReadOnly refuses writes, and follows the commits of the process that writes the directory.
	ReadOnly bool
	// RefreshInterval is how far a read-only server may be behind the writer: 500 ms.
	RefreshInterval time.Duration

	// Standby is for a bucket. If another server writes to it, or later takes over, this one follows it and refuses
	// writes. It takes over by itself once that server has stopped, or has not renewed its Lease for so long: 15 s.
	Standby bool
	Lease   time.Duration

	// BackupTo, if it has a Path, gets a [Server.Backup] at each multiple of BackupEvery: an hour. BackupKeep is
	// how many generations it keeps: 24.
	BackupTo    segivf.Location
	BackupEvery time.Duration
	BackupKeep  int

	// Memory bounds all the anonymous memory that the server uses: three quarters of the limit of the process's
	// container, or of the machine's memory. The limits below that are left zero are lowered to fit in it. Those
	// that are given must fit, unless it is left zero, when it grows for them. See also LimitHeap.
	Memory int64
	// MaxConnections is how many connections Limit lets in: up to 4,096, as memory and descriptors allow.
	MaxConnections int
	// MaxOpen is how many collections may be open at once: up to 1,000, as memory and descriptors allow.
	// A request for another waits while one is closed.
	MaxOpen int
	// CloseAfter is how long a collection stays open without a request: 5 minutes.
	CloseAfter time.Duration

	// MaxBodyBytes limits a request's body: 32 MiB.
	MaxBodyBytes int64
	// MaxSnapshotBytes limits a snapshot that is uploaded or restored, and so the disk that it takes: 64 GiB.
	MaxSnapshotBytes int64
	// MaxRequests limits the requests whose bodies have arrived, and that are not yet answered: 512. Others get 429.
	MaxRequests int
	// RequestMemory limits the memory of the requests in flight, with the collector's headroom: 512 MiB.
	// Others get 429.
	RequestMemory int64
	// CollectionMemory is each collection's segivf.Options.MemoryBudget: 128 MiB.
	CollectionMemory int64
	// WriteMemory is that budget for all the collections together: four times CollectionMemory.
	WriteMemory int64
	// ClientTimeout is how long a client may take to send a body, or to take each 64 KiB of
	// a response: 60 s. Timeouts for headers and idle connections belong to the http.Server.
	ClientTimeout time.Duration

	// Audit is each collection's segivf.Options.Audit, which measures the recall of its searches: 1.
	// A negative value turns that off.
	Audit float64
	// SlowQuery is the time from which a search is logged: 500 ms. A negative value turns that off.
	SlowQuery time.Duration
	// Logger gets failures, slow queries, changes to collections and, at debug level, every request.
	// Nil discards them.
	Logger *slog.Logger
}

// Server is an http.Handler for the collections in one directory. It is safe for concurrent use.
type Server struct {
	hiddenOfServer
	options Options
	id      string // tells this run from others
	service *service.Service
	sources allowlist.List // of snapshots to restore
	mux     *http.ServeMux
	metrics *metrics

	byPattern map[string]route
	open      context.Context // ends with Close
	close     context.CancelFunc

	backups   schedule
	backingUp sync.WaitGroup

	limits             limits
	connections        *connections
	crowded            atomic.Int32 // listeners at which a connection waits for a place
	budget             *budget.Budget
	decoders, discards *semaphore.Weighted
	waiting            *semaphore.Weighted // bytes of gRPC calls that have arrived ahead of their admission
}

// Open returns a server for the indexes in dir, or for the one that it is. It creates dir unless o.ReadOnly is set.
// The error wraps segivf.ErrLocked if another server is writing to dir. A collection is opened when it is first needed.
func Open(dir string, o Options) (*Server, error) {
	return OpenAt(context.Background(), segivf.Location{Path: dir}, o)
}

// OpenAt is Open for a directory or a folder of a bucket, where one server at a time writes. With TakeOver in the
// location, that is this one from now on. The context bounds only the opening.
func OpenAt(ctx context.Context, at segivf.Location, o Options) (*Server, error) {
	return newServer(ctx, at, nil, o)
}

// newServer serves what lies at a location, or else a hosted collection.
func newServer(ctx context.Context, at segivf.Location, only *hosted.Collection, o Options) (*Server, error) {
	if o.Standby && (hidden.Of(&at).Store == nil || o.ReadOnly) {
		return nil, fmt.Errorf("%w: a standby needs a bucket, and can't be read-only", segivf.ErrInvalid)
	}
	if min(o.Memory, o.MaxBodyBytes, o.MaxSnapshotBytes, o.RequestMemory, o.CollectionMemory, o.WriteMemory) < 0 ||
		min(o.MaxConnections, o.MaxOpen, o.MaxRequests, o.BackupKeep) < 0 ||
		min(o.RefreshInterval, o.CloseAfter, o.ClientTimeout, o.Lease, o.BackupEvery) < 0 {
		return nil, fmt.Errorf("%w: the server's limits must not be negative", segivf.ErrInvalid)
	}
	if o.Audit > 1 || math.IsNaN(o.Audit) {
		return nil, fmt.Errorf("%w: the share to audit is %v, but can be at most 1", segivf.ErrInvalid, o.Audit)
	}
	o.Audit = max(cmp.Or(o.Audit, 1), 0)
	o.SlowQuery = cmp.Or(o.SlowQuery, 500*time.Millisecond)
	o.RefreshInterval = cmp.Or(o.RefreshInterval, 500*time.Millisecond)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 32<<20)
	o.MaxSnapshotBytes = min(cmp.Or(o.MaxSnapshotBytes, 64<<30), math.MaxInt64/2)
	o.MaxRequests = cmp.Or(o.MaxRequests, 512)
	o.CloseAfter = cmp.Or(o.CloseAfter, 5*time.Minute)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, time.Minute)
	o.BackupEvery, o.BackupKeep = cmp.Or(o.BackupEvery, time.Hour), cmp.Or(o.BackupKeep, 24)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	l, err := divide(o, cmp.Or(o.Memory, defaultMemory()), descriptorLimit())
	if err != nil {
		return nil, err
	}
	if hidden.Of(&at).Store == nil && only == nil {
		// Whoever may restore could as well download one of the server's own snapshots, and upload it.
		o.RestoreFrom = append([]string{service.SnapshotsFolder(at.Path)}, o.RestoreFrom...)
	}
	allowed, err := allowlist.Parse(o.RestoreFrom)
	if err != nil {
		return nil, err
	}
	if o.APIKey != "" && o.APIKey == o.ReadOnlyAPIKey {
		return nil, fmt.Errorf("%w: the read-only key is the same as the other", segivf.ErrInvalid)
	}

	shared := &segivf.Resources{MemoryBudget: l.writes, OpenFiles: l.files}
	hidden.Of(shared).CopyBudget = l.cache
	collections, err := service.Open(ctx, at, service.Options{
		Engine: segivf.Options{
			ReadOnly: o.ReadOnly, Audit: o.Audit, MemoryBudget: cmp.Or(o.CollectionMemory, mostCollectionMemory),
			Resources: shared,
		},
		Follow: o.RefreshInterval, MaxOpen: l.maxOpen, OpenMemory: l.open, CloseAfter: o.CloseAfter,
		EditStep: int(min(l.requests/4, mostEditStep)), SlowQuery: o.SlowQuery, Logger: o.Logger,
		MaxSnapshotBytes: o.MaxSnapshotBytes, MachineMemory: machineMemory(),
		Standby: o.Standby, Lease: o.Lease, Hosted: only,
	})
	if err != nil {
		return nil, err
	}
	s := &Server{
		options:     o,
		id:          uuid.NewString(),
		service:     collections,
		sources:     allowed,
		limits:      l,
		connections: newConnections(l.connections),
		budget:      budget.New(l.requests, o.MaxRequests),
		decoders:    semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
		discards:    semaphore.NewWeighted(discardRate),
		waiting:     semaphore.NewWeighted(max(l.requests/waitingPart, streamWindow)),
		byPattern:   map[string]route{},
	}
	s.open, s.close = context.WithCancel(context.Background())
	hidden.Of(s).service = collections
	s.metrics = s.newMetrics(at)
	s.mux = s.routes()
	if o.BackupTo.Path != "" {
		s.backingUp.Go(s.backUpRegularly)
	}
	return s, nil
}

// ServeHTTP answers one request, and abandons a search once the request's context ends.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if path := r.URL.Path; path == "" || len(path) > 1 && strings.HasSuffix(path, "/") {
		r = r.Clone(r.Context())
		r.URL.Path = cmp.Or(strings.TrimRight(path, "/"), "/")
		r.URL.RawPath = strings.TrimRight(r.URL.RawPath, "/")
	}
	if r.ContentLength != 0 {
		// Set here because net/http reads some of the body even of a refused or redirected request.
		s.limitUnadmitted(w, time.Now())
	}
	if s.crowded.Load() > 0 {
		w.Header().Set("Connection", "close")
	}
	s.mux.ServeHTTP(w, r)
}

// Close commits and closes every collection. Requests still in flight, and later ones, get
// 503, so shut the http.Server down first, and wait for ServeGRPC.
func (s *Server) Close() error {
	s.close()
	s.backingUp.Wait()
	return s.service.Close()
}
