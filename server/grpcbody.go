package server

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/segivf/segivf/server/internal/budget"
	"github.com/segivf/segivf/server/internal/service"
)

const (
	// messagePart is how much of a message is asked for at a time. A distant client sends that much in each round
	// trip, and a slow one must send it between two looks at whether it has stalled.
	messagePart = 4 * exchangeBytes
	// The calls that wait to be admitted may have buffered one part in so many of the memory for requests.
	waitingPart = 8
)

// transportStream is the stream beneath a call. Only through it can a message's length be known before the message
// is in memory. Every test of a call would fail if a version of gRPC lacked one of these methods.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	WriteStatus(*status.Status) error
}

// incoming is a message that has been admitted.
type incoming struct {
	*rpcCall
	transport  transportStream
	length     int
	compressed bool
	late       *time.Timer
}

// admitMessage makes the call's claim, by the length that precedes its message.
func (c *rpcCall) admitMessage() (*incoming, error) {
	s, ctx := c.server, c.stream.Context()
	transport, ok := grpc.ServerTransportStreamFromContext(ctx).(transportStream)
	if !ok {
		return nil, errors.New("the program was built with a version of gRPC that the server can't use")
	}
	in := &incoming{rpcCall: c, transport: transport}
	in.late = time.AfterFunc(s.options.ClientTimeout, func() {
		const late = "the message took more than %v to arrive"
		_ = transport.WriteStatus(status.Newf(codes.DeadlineExceeded, late, s.options.ClientTimeout)) // or has ended
	})
	err := in.admit()
	if err != nil {
		in.late.Stop()
	}
	return in, err
}

func (in *incoming) admit() error {
	var header [5]byte
	if err := in.transport.ReadMessageHeader(header[:]); err != nil {
		return in.unreadable(err)
	}
	s, length := in.server, int64(binary.BigEndian.Uint32(header[1:]))
	in.length, in.compressed = int(length), header[0] != 0
	switch {
	case length > s.options.MaxBodyBytes:
		return protocolError{in.tooLarge(), codes.ResourceExhausted}
	case in.compressed && in.transport.RecvCompress() != "gzip":
		// gRPC itself has refused the compressions that it lacks, unless the program has given it more.
		name, code := cmp.Or(in.transport.RecvCompress(), encoding.Identity), codes.Unimplemented
		if name == encoding.Identity {
			code = codes.Internal
		}
		return protocolError{service.Invalid.Errorf("the message says that its compression is %.40q", name), code}
	}
	buffered := min(length, streamWindow)
	if !s.waiting.TryAcquire(buffered) {
		return budget.ErrFull
	}
	defer s.waiting.Release(buffered)
	return in.claimFor(length)
}

func (in *incoming) unreadable(err error) error {
	if ended := in.stream.Context().Err(); ended != nil {
		return ended
	}
	return service.Invalid.Errorf("cannot read the message: %v", err)
}

func (in *incoming) read() ([]byte, error) {
	defer in.late.Stop()
	if err := in.spend(exchangeBytes + bodyCost*in.length); err != nil {
		return nil, err
	}
	message := make([]byte, in.length)
	for part := range slices.Chunk(message, messagePart) {
		err := in.claim.Exchange(func() error {
			buffers, err := in.transport.Read(len(part))
			if err != nil {
				return in.unreadable(err)
			}
			buffers.CopyTo(part)
			buffers.Free()
			return nil
		}, func() {
			_ = in.transport.WriteStatus(status.New(codes.ResourceExhausted, budget.ErrFull.Error())) // or has ended
		})
		if err != nil {
			return nil, err
		}
	}
	if in.transport.RecvCompress() != "" {
		// gRPC would compress the response too, into memory that no claim counts.
		_ = grpc.SetSendCompressor(in.stream.Context(), encoding.Identity)      // which is always allowed
		_ = in.stream.SetHeader(metadata.Pairs("grpc-accept-encoding", "gzip")) // or the call has ended
	}
	if in.compressed {
		return in.unpack(message)
	}
	return message, nil
}

// unpack holds a compressed message to the limits of a plain one.
func (in *incoming) unpack(packed []byte) (message []byte, err error) {
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	for limit := in.server.options.MaxBodyBytes; err == nil; {
		if len(message) == cap(message) {
			more := int(min(int64(max(len(message), exchangeBytes/bodyCost)), limit+1-int64(len(message))))
			if err := in.spend(bodyCost * more); err != nil {
				return nil, err
			}
			message = slices.Grow(message, more)
		}
		var n int
		n, err = plain.Read(message[len(message):cap(message)])
		message = message[:len(message)+n]
		if int64(len(message)) > limit {
			return nil, protocolError{in.tooLarge(), codes.ResourceExhausted}
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, protocolError{in.unreadable(err), codes.Internal}
	}
	return message, nil
}

// send hands over a response. It keeps the claim until the client has taken a large one, since gRPC only queues it.
func (c *rpcCall) send(response []byte) error {
	if len(response) <= exchangeBytes {
		return c.gone(c.stream.SendMsg(mem.BufferSlice{mem.SliceBuffer(response)}))
	}
	var parts mem.BufferSlice
	taken := make(takenParts, len(response)/exchangeBytes+1)
	for part := range slices.Chunk(response, exchangeBytes) {
		parts = append(parts, mem.NewBuffer(&part, taken))
	}
	if err := c.stream.SendMsg(parts); err != nil {
		return c.gone(err)
	}
	drop := func() { _ = c.conn.Conn.Close() } // nothing less takes a response out of the queue
	// The last part may be too short to be reported.
	for range len(parts) - 1 {
		late := time.AfterFunc(c.server.options.ClientTimeout, drop)
		err := c.claim.Exchange(func() error { return taken.await(c.stream.Context()) }, drop)
		late.Stop()
		if err != nil {
			return err
		}
	}
	return nil
}

// gone takes a failure to send for what it is: a client that has left.
func (c *rpcCall) gone(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(c.stream.Context().Err(), context.Canceled)
}

// takenParts is a mem.BufferPool to which gRPC returns each part of a response that it has written.
type takenParts chan struct{}

func (takenParts) Get(length int) *[]byte { return new(make([]byte, length)) }
func (t takenParts) Put(*[]byte)          { t <- struct{}{} }

func (t takenParts) await(ctx context.Context) error {
	select {
	case <-t:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
