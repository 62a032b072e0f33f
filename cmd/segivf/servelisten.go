package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"syscall"
)

// noGRPC is the --grpc-listen that turns gRPC off.
const noGRPC = "off"

// listeners returns those for REST and for gRPC. The second may be nil.
func (f *serveFlags) listeners(hasKey bool, log *slog.Logger) (rest, grpc net.Listener, err error) {
	rest, asked, err := f.bind("--listen", f.listen, hasKey)
	if errors.Is(err, syscall.EADDRINUSE) {
		const hint = "a server on the port before it takes this one for gRPC, unless it has --grpc-listen"
		err = fmt.Errorf("%w (%s)", err, hint)
	}
	switch {
	case err != nil || f.grpcListen == noGRPC:
		return rest, nil, err
	case f.grpcListen != "":
		grpc, _, err = f.bind("--grpc-listen", f.grpcListen, hasKey)
		if err != nil {
			return nil, nil, errors.Join(err, rest.Close())
		}
		return rest, grpc, nil
	}
	next := *asked
	next.Port = rest.Addr().(*net.TCPAddr).Port + 1
	grpc, err = net.Listen("tcp", next.String())
	if err != nil && asked.Port == 0 { // any port would do for REST, and so for gRPC
		grpc, err = net.Listen("tcp", asked.String())
	}
	if err != nil {
		log.Warn("serving REST alone: the port for gRPC is taken; give --grpc-listen another, or off", "error", err)
		return rest, nil, nil
	}
	return rest, grpc, nil
}

// bind listens where a flag says, and also returns the address that it asked for.
func (f *serveFlags) bind(flag, value string, hasKey bool) (net.Listener, *net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", value)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", flag, err)
	}
	if !address.IP.IsLoopback() && !hasKey && !f.noKey {
		return nil, nil, fmt.Errorf("other machines could reach %q: give --api-key or $%s, or else --no-api-key",
			value, apiKeyVariable)
	}
	listener, err := net.Listen("tcp", address.String())
	return listener, address, err
}
