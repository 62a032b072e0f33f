package serving

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// noGRPC is the --grpc-listen that turns gRPC off.
const noGRPC = "off"

// listeners are where a server takes its connections.
type listeners struct {
	rest, grpc net.Listener // the second may be nil
	taken      error        // why gRPC could not have its default port
}

func (l listeners) Close() error {
	if l.grpc == nil {
		return l.rest.Close()
	}
	return errors.Join(l.rest.Close(), l.grpc.Close())
}

func (f *Flags) listeners() (listeners, error) {
	rest, asked, err := f.bind("--listen", f.listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		const hint = "a server on the port before it takes this one for gRPC, unless it has --grpc-listen"
		err = fmt.Errorf("%w (%s)", err, hint)
	}
	l := listeners{rest: rest}
	switch {
	case err != nil || f.grpcListen == noGRPC:
		return l, err
	case f.grpcListen != "":
		l.grpc, _, err = f.bind("--grpc-listen", f.grpcListen)
		if err != nil {
			return listeners{}, errors.Join(err, rest.Close())
		}
		return l, nil
	}
	next := *asked
	next.Port = rest.Addr().(*net.TCPAddr).Port + 1
	l.grpc, l.taken = net.Listen("tcp", next.String())
	if l.taken != nil && asked.Port == 0 { // any port would do for REST, and so for gRPC
		l.grpc, l.taken = net.Listen("tcp", asked.String())
	}
	return l, nil
}

// bind listens where a flag says, and also returns the address that it asked for.
func (f *Flags) bind(flag, value string) (net.Listener, *net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", value)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", flag, err)
	}
	if !address.IP.IsLoopback() && !f.hasKey() && !f.noKey {
		const format = "other machines could reach %q: give --api-key or $SEGIVF_API_KEY, or else --no-api-key"
		return nil, nil, fmt.Errorf(format, value)
	}
	listener, err := net.Listen("tcp", address.String())
	return listener, address, err
}
