package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/serving"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/server"
)

type serveFlags struct {
	*serving.Flags
	backupTo                             string
	locator                              *locator
	collectionMiB, writeMiB, snapshotMiB uint32
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Serve a folder of collections to Qdrant's clients",
		Long: `Serve a folder of collections to Qdrant's clients.

Every index in DIR is a collection, whoever made it, and clients can create more.
DIR may itself be one index, and may be s3://BUCKET/FOLDER.
A write is answered once it is committed. SIGTERM or Ctrl-C finishes the requests
in flight and exits. Logs are JSON lines on standard error.`,
		Example: `  segivf serve data
  SEGIVF_API_KEY=secret segivf serve data --listen :6333 --tls-cert cert.pem --tls-key key.pem
  segivf serve data --read-only --listen 127.0.0.1:6343`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeIndex,
		RunE:              func(_ *cobra.Command, args []string) error { return f.serve(args[0]) },
	}
	f.Flags = serving.AddFlags(cmd)
	flags, o := cmd.Flags(), &f.Options
	flags.StringSliceVar(&o.RestoreFrom, "restore-from", nil,
		"a `place`, folder or URL, under which clients may name snapshots to restore")
	flags.Uint32Var(&f.snapshotMiB, "max-snapshot", 64<<10, "largest snapshot to upload or restore, in `MiB`")
	flags.BoolVar(&o.ReadOnly, "read-only", false, "refuse writes, and follow the process that writes DIR")
	flags.IntVar(&o.MaxOpen, "max-open", 0,
		"most collections open at once (default up to 1000, as memory and descriptors allow)")
	flags.DurationVar(&o.CloseAfter, "close-after", 5*time.Minute,
		"close a collection that has had no request for this long")
	flags.Uint32Var(&f.collectionMiB, "collection-memory", 128,
		"memory for each collection's writes and merges, in `MiB`")
	flags.Uint32Var(&f.writeMiB, "write-memory", 0,
		"the same for all collections together, in `MiB` (default up to four times --collection-memory)")
	flags.Float64Var(&o.Audit, "audit", 1,
		"`share` of searches sampled to measure recall, within 2% of one core; 0 for none")
	f.locator = locatorFlags(cmd, writing)
	flags.BoolVar(&o.Standby, "standby", false,
		"on s3://, follow the server that writes, if there is one, and take over when it stops")
	flags.DurationVar(&o.Lease, "lease", 15*time.Second, "how long a standby waits for this server if it goes silent")
	flags.StringVar(&f.backupTo, "backup-to", "", "back every collection up to this `place`, a directory or s3://")
	flags.DurationVar(&o.BackupEvery, "backup-every", time.Hour, "the time from one backup to the next")
	flags.IntVar(&o.BackupKeep, "backup-keep", 24, "the generations of each collection that the backups keep")
	return cmd
}

func (f *serveFlags) serve(dir string) error {
	if err := f.Check(); err != nil {
		return err
	}
	o := f.Options
	if o.Audit < 0 {
		return errors.New("--audit must not be negative")
	}
	o.Audit = cmp.Or(o.Audit, serving.Off)
	o.WriteMemory = f.Bytes("write-memory", f.writeMiB)
	o.CollectionMemory = f.Bytes("collection-memory", f.collectionMiB)
	o.MaxSnapshotBytes = f.Bytes("max-snapshot", f.snapshotMiB)
	defer f.locator.close()
	open := func(ctx context.Context) (*server.Server, error) { return f.open(ctx, dir, o) }
	return f.Serve(open, "dir", dir, "read_only", o.ReadOnly)
}

func (f *serveFlags) open(ctx context.Context, dir string, o server.Options) (s *server.Server, err error) {
	p := f.locator
	p.lasting, p.logger = true, o.Logger
	at, err := p.locate(ctx, dir)
	if err == nil && f.backupTo != "" {
		o.BackupTo, err = p.locate(ctx, f.backupTo)
	}
	if err != nil {
		return nil, err
	}
	s, err = server.OpenAt(ctx, at, o)
	if errors.Is(err, segivf.ErrLocked) && hidden.Of(&at).Store != nil {
		err = fmt.Errorf("%w; give --standby to wait for that server to go, or --take-over to replace it now", err)
	}
	return s, err
}
