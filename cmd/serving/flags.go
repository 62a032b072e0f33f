// Package serving is what `segivf serve` and `segivf-lake serve` share: the flags for addresses, keys and limits, and
// the running of a server until a signal.
package serving

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/server"
)

// Off is how server.Options turn off what a flag turns off with 0, which for them means the default.
const Off = -1

// Flags are those of every command that serves.
type Flags struct {
	// Options are complete after Check. A command may bind flags of its own to them.
	Options server.Options
	// Listening, unless it is nil, is called once the log has its first line, from which scripts take the URL.
	Listening func()

	cmd                            *cobra.Command
	listen, grpcListen             string
	certFile, keyFile, logLevel    string
	noKey                          bool
	memoryMiB, bodyMiB, requestMiB uint32
	drain                          time.Duration
}

// AddFlags gives them to a command, which already has its check of the arguments.
func AddFlags(cmd *cobra.Command) *Flags {
	f, flags := &Flags{cmd: cmd}, cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:6333",
		"`address` to listen on; any but loopback needs --api-key or --no-api-key")
	flags.StringVar(&f.grpcListen, "grpc-listen", "",
		"`address` for gRPC, or "+noGRPC+" (default the port after that of --listen, if it is free)")
	flags.StringVar(&f.Options.APIKey, "api-key", "", "`key` that clients must send")
	flags.StringVar(&f.Options.ReadOnlyAPIKey, "read-only-api-key", "", "a second `key`, which allows no change")
	flags.BoolVar(&f.noKey, "no-api-key", false, "allow an address other than loopback without a key")
	flags.StringSliceVar(&f.Options.Hosts, "allow-host", nil,
		"host `name` by which a server without a key may be reached, besides localhost and IP addresses")
	flags.StringVar(&f.certFile, "tls-cert", "", "PEM `file` of the certificate chain, for HTTPS and gRPC")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM `file` of the certificate's private key")
	flags.Uint32Var(&f.memoryMiB, "memory", 0,
		"all the server's memory, in `MiB` (default three quarters of the container's or the machine's)")
	flags.IntVar(&f.Options.MaxConnections, "max-connections", 0,
		"most connections (default up to 4096, as memory and descriptors allow)")
	flags.Uint32Var(&f.bodyMiB, "max-body", 32, "largest request body, in `MiB`")
	flags.IntVar(&f.Options.MaxRequests, "max-requests", 512, "most requests in flight")
	flags.Uint32Var(&f.requestMiB, "request-memory", 512,
		"memory for all requests in flight, in `MiB`; unless it is given, less if --memory is short")
	flags.DurationVar(&f.Options.SlowQuery, "slow-query", 500*time.Millisecond,
		"log searches that take this long; 0 for none")
	flags.DurationVar(&f.drain, "drain", 20*time.Second, "how long requests in flight may take after a signal")
	flags.StringVar(&f.logLevel, "log-level", "info", "`level`: debug, which logs every request, info, warn or error")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	// This is checked before the environment is read, since a key from there may stand beside --no-api-key.
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if f.noKey && flags.Changed("api-key") {
			return errors.New("give --api-key or --no-api-key, but not both")
		}
		return nil
	})
	return f
}

// Bytes returns the value of a flag in MiB, or 0 if it was not given: the server then fits its default to its memory.
func (f *Flags) Bytes(flag string, mib uint32) int64 {
	if !f.cmd.Flags().Changed(flag) {
		return 0
	}
	return int64(mib) << 20
}

// Check refuses bad values, and completes the options.
func (f *Flags) Check() error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.logLevel)); err != nil {
		return fmt.Errorf("--log-level: %w", err)
	}
	o := &f.Options
	o.Logger = slog.New(slog.NewJSONHandler(f.cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
	o.Memory, o.MaxBodyBytes = f.Bytes("memory", f.memoryMiB), f.Bytes("max-body", f.bodyMiB)
	o.RequestMemory = f.Bytes("request-memory", f.requestMiB)
	if o.SlowQuery < 0 {
		return errors.New("--slow-query must not be negative")
	}
	o.SlowQuery = cmp.Or(o.SlowQuery, Off)
	for flag, key := range map[string]string{"api-key": o.APIKey, "read-only-api-key": o.ReadOnlyAPIKey} {
		if key == "" && f.cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is empty", flag)
		}
	}
	for flag, path := range map[string]string{"tls-cert": f.certFile, "tls-key": f.keyFile} {
		if err := iopath.CheckPath(path); err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return nil
}

func (f *Flags) hasKey() bool { return f.Options.APIKey != "" || f.Options.ReadOnlyAPIKey != "" }
