package server

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/server/internal/service"
)

// Backup makes a directory or a folder of a bucket hold every collection and the aliases, as a server's own does, and
// returns how many collections it has copied. It copies only new files, and keeps so many generations of each
// collection, as in [segivf.Snapshot.BackupTo].
// It goes on after a collection that fails. The backup of one that has been deleted, or made anew, moves
// to .segivf/former there. Snapshots are left out.
// It refuses a place with indexes that no backup has put there, or to which a server has since been writing.
func (s *Server) Backup(ctx context.Context, to segivf.Location, keep int) (collections int, err error) {
	if keep < 0 {
		return 0, fmt.Errorf("%w: cannot keep %d backups", segivf.ErrInvalid, keep)
	}
	return s.service.Backup(ctx, to, keep)
}

type hiddenOfServer = hidden.Part[forCommands]

// forCommands is what the commands need of a server's folder, beyond its API.
type forCommands struct{ service *service.Service }

// Visit calls look with a fixed view of each collection in turn. Its error names each collection that could not be
// opened, or for which look failed.
func (f forCommands) Visit(ctx context.Context, look func(name string, view *segivf.Snapshot) error) error {
	return f.service.Visit(ctx, func(name, _ string, view *segivf.Snapshot) error { return look(name, view) })
}

// Indexes returns where the collections lie, damaged ones included. It opens none.
func (f forCommands) Indexes(ctx context.Context) ([]segivf.Location, error) {
	return f.service.Indexes(ctx)
}

// schedule is what the scheduled backups have done.
type schedule struct {
	succeeded atomic.Int64 // when the last one that did so began, in Unix seconds
	failures  atomic.Int64
}

// backUpRegularly goes by the clock, so that restarts don't put a backup off.
func (s *Server) backUpRegularly() {
	o := &s.options
	for {
		select {
		case <-s.open.Done():
			return
		case <-time.After(time.Until(time.Now().Truncate(o.BackupEvery).Add(o.BackupEvery))):
		}
		if !o.ReadOnly && s.service.Writable() != nil {
			continue // a standby leaves it to the writer
		}
		start := time.Now()
		switch n, err := s.Backup(s.open, o.BackupTo, o.BackupKeep); {
		case err == nil:
			s.backups.succeeded.Store(start.Unix())
			seconds := time.Since(start).Seconds()
			o.Logger.Info("backed up", "to", o.BackupTo.String(), "collections", n, "seconds", seconds)
		case s.open.Err() == nil:
			s.backups.failures.Add(1)
			o.Logger.Error("the backup failed", "to", o.BackupTo.String(), "error", err)
		}
	}
}
