package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server"
)

const apiKeyVariable = "SEGIVF_API_KEY"

type serveFlags struct {
	options                              server.Options
	listen, certFile, keyFile, logLevel  string
	grpcListen                           string
	backupTo                             string
	places                               *places
	noKey                                bool
	memoryMiB, bodyMiB, requestMiB       uint32
	collectionMiB, writeMiB, snapshotMiB uint32
	drain                                time.Duration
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
		RunE:              func(cmd *cobra.Command, args []string) error { return f.serve(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:6333",
		"`address` to listen on; any but loopback needs --api-key or --no-api-key")
	flags.StringVar(&f.grpcListen, "grpc-listen", "",
		"`address` for gRPC, or "+noGRPC+" (default the port after that of --listen, if it is free)")
	flags.StringVar(&f.options.APIKey, "api-key", "", "`key` that clients must send")
	flags.StringVar(&f.options.ReadOnlyAPIKey, "read-only-api-key", "", "a second `key`, which allows no change")
	flags.StringSliceVar(&f.options.RestoreFrom, "restore-from", nil,
		"a `place`, folder or URL, under which clients may name snapshots to restore")
	flags.Uint32Var(&f.snapshotMiB, "max-snapshot", 64<<10, "largest snapshot to upload or restore, in `MiB`")
	flags.BoolVar(&f.noKey, "no-api-key", false, "allow an address other than loopback without a key")
	flags.StringSliceVar(&f.options.Hosts, "allow-host", nil,
		"host `name` by which a server without a key may be reached, besides localhost and IP addresses")
	pathFlag(cmd, &f.certFile, "tls-cert", "PEM `file` of the certificate chain, for HTTPS and gRPC")
	pathFlag(cmd, &f.keyFile, "tls-key", "PEM `file` of the certificate's private key")
	flags.BoolVar(&f.options.ReadOnly, "read-only", false, "refuse writes, and follow the process that writes DIR")
	flags.Uint32Var(&f.memoryMiB, "memory", 0,
		"all the server's memory, in `MiB` (default three quarters of the container's or the machine's)")
	flags.IntVar(&f.options.MaxConnections, "max-connections", 0,
		"most connections (default up to 4096, as memory and descriptors allow)")
	flags.IntVar(&f.options.MaxOpen, "max-open", 0,
		"most collections open at once (default up to 1000, as memory and descriptors allow)")
	flags.DurationVar(&f.options.CloseAfter, "close-after", 5*time.Minute,
		"close a collection that has had no request for this long")
	flags.Uint32Var(&f.bodyMiB, "max-body", 32, "largest request body, in `MiB`")
	flags.IntVar(&f.options.MaxRequests, "max-requests", 512, "most requests in flight")
	flags.Uint32Var(&f.requestMiB, "request-memory", 512,
		"memory for all requests in flight, in `MiB`; unless it is given, less if --memory is short")
	flags.Uint32Var(&f.collectionMiB, "collection-memory", 128,
		"memory for each collection's writes and merges, in `MiB`")
	flags.Uint32Var(&f.writeMiB, "write-memory", 0,
		"the same for all collections together, in `MiB` (default up to four times --collection-memory)")
	flags.Float64Var(&f.options.Audit, "audit", 1,
		"`share` of searches sampled to measure recall, within 2% of one core; 0 for none")
	flags.DurationVar(&f.options.SlowQuery, "slow-query", 500*time.Millisecond,
		"log searches that take this long; 0 for none")
	flags.DurationVar(&f.drain, "drain", 20*time.Second, "how long requests in flight may take after a signal")
	flags.StringVar(&f.logLevel, "log-level", "info", "`level`: debug, which logs every request, info, warn or error")
	f.places = placeFlags(cmd, writing)
	flags.BoolVar(&f.options.Standby, "standby", false,
		"on s3://, follow the server that writes, if there is one, and take over when it stops")
	flags.DurationVar(&f.options.Lease, "lease", 15*time.Second,
		"how long a standby waits for this server if it goes silent")
	flags.StringVar(&f.backupTo, "backup-to", "", "back every collection up to this `place`, a directory or s3://")
	flags.DurationVar(&f.options.BackupEvery, "backup-every", time.Hour, "the time from one backup to the next")
	flags.IntVar(&f.options.BackupKeep, "backup-keep", 24, "the generations of each collection that the backups keep")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	// This is checked before the environment is read, since a key from there may stand beside --no-api-key.
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if f.noKey && flags.Changed("api-key") {
			return errors.New("give --api-key or --no-api-key, but not both")
		}
		return nil
	})
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command, dir string) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.logLevel)); err != nil {
		return fmt.Errorf("--log-level: %w", err)
	}
	o := f.options
	o.Logger = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
	given := func(flag string, mib uint32) int64 {
		if !cmd.Flags().Changed(flag) {
			return 0 // the server fits its default to its memory
		}
		return int64(mib) << 20
	}
	o.Memory, o.MaxBodyBytes = given("memory", f.memoryMiB), given("max-body", f.bodyMiB)
	o.RequestMemory, o.WriteMemory = given("request-memory", f.requestMiB), given("write-memory", f.writeMiB)
	o.CollectionMemory = given("collection-memory", f.collectionMiB)
	o.MaxSnapshotBytes = given("max-snapshot", f.snapshotMiB)
	if o.Audit < 0 || o.SlowQuery < 0 {
		return errors.New("--audit and --slow-query must not be negative")
	}
	const off = -1 // in the options, 0 means the default
	o.Audit, o.SlowQuery = cmp.Or(o.Audit, off), cmp.Or(o.SlowQuery, off)
	for flag, key := range map[string]string{"api-key": o.APIKey, "read-only-api-key": o.ReadOnlyAPIKey} {
		if key == "" && cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is empty", flag)
		}
	}
	hasKey := o.APIKey != "" || o.ReadOnlyAPIKey != ""

	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	web, err := f.httpServer(o.Logger)
	if err != nil {
		return err
	}
	ports, err := f.listeners(hasKey)
	if err != nil {
		return err
	}
	defer f.places.close()
	handler, err := f.open(ctx, dir, o)
	if err != nil {
		return errors.Join(err, ports.Close())
	}
	web.Handler = handler
	listener := handler.Limit(web, ports.rest)
	defer handler.LimitHeap()()

	scheme, failed := "http://", make(chan error, 2)
	grpcAddress, grpcDrained := noGRPC, make(chan struct{})
	if secure := web.TLSConfig.Clone(); ports.grpc != nil {
		grpcAddress = ports.grpc.Addr().String()
		go func() {
			defer close(grpcDrained)
			failed <- handler.ServeGRPC(ctx, ports.grpc, secure)
		}()
	} else {
		close(grpcDrained)
	}
	if web.TLSConfig != nil {
		scheme = "https://"
		go func() { failed <- web.ServeTLS(listener, "", "") }()
	} else {
		go func() { failed <- web.Serve(listener) }()
	}
	o.Logger.Info("listening", "url", scheme+listener.Addr().String(), "grpc", grpcAddress, "dir", dir,
		"read_only", o.ReadOnly, "needs_key", hasKey)
	if ports.taken != nil { // not sooner, since scripts take the URL from the first line
		const alone = "serving REST alone: the port for gRPC is taken; give --grpc-listen another, or off"
		o.Logger.Warn(alone, "error", ports.taken)
	}
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	o.Logger.Info("draining")
	stop()
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.drain)
	defer cancel()
	drained := web.Shutdown(patience) == nil
	select {
	case <-grpcDrained:
	case <-patience.Done():
		drained = drained && ports.grpc == nil
	}
	if !drained {
		o.Logger.Warn("dropping the requests that are still in flight")
		err = errors.Join(err, web.Close())
	}
	return errors.Join(err, handler.Close())
}

func (f *serveFlags) open(ctx context.Context, dir string, o server.Options) (s *server.Server, err error) {
	p := f.places
	p.lasting, p.logger, o.Scratch = true, o.Logger, p.cacheDir
	at, err := p.locate(ctx, dir)
	if err == nil && f.backupTo != "" {
		o.BackupTo, err = p.locate(ctx, f.backupTo)
	}
	if err != nil {
		return nil, err
	}
	s, err = server.OpenAt(ctx, at, o)
	if errors.Is(err, segivf.ErrLocked) && at.Store != nil {
		err = fmt.Errorf("%w; give --standby to wait for that server to go, or --take-over to replace it now", err)
	}
	return s, err
}

func (f *serveFlags) httpServer(log *slog.Logger) (*http.Server, error) {
	web := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		Protocols:         new(http.Protocols),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true) // so that a gRPC client hears that this is not its port
	if f.certFile == "" && f.keyFile == "" {
		return web, nil
	}
	certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	web.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	return web, nil
}
