package serving

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/segivf/segivf/server"
)

// Serve takes the ports, opens a server, and runs it until the command's context ends, as the one that open is given
// then does. The attributes in about go in the log's first line.
func (f *Flags) Serve(open func(context.Context) (*server.Server, error), about ...any) error {
	log := f.Options.Logger
	ctx, stop := context.WithCancel(f.cmd.Context())
	defer stop()
	web, err := f.httpServer(log)
	if err != nil {
		return err
	}
	ports, err := f.listeners()
	if err != nil {
		return err
	}
	handler, err := open(ctx)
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
	where := []any{"url", scheme + listener.Addr().String(), "grpc", grpcAddress}
	log.Info("listening", slices.Concat(where, about, []any{"needs_key", f.hasKey()})...)
	if f.Listening != nil {
		f.Listening()
	}
	if ports.taken != nil {
		const alone = "serving REST alone: the port for gRPC is taken; give --grpc-listen another, or off"
		log.Warn(alone, "error", ports.taken)
	}
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	log.Info("draining")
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
		log.Warn("dropping the requests that are still in flight")
		err = errors.Join(err, web.Close())
	}
	return errors.Join(err, handler.Close())
}

func (f *Flags) httpServer(log *slog.Logger) (*http.Server, error) {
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
