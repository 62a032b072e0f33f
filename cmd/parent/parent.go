// Package parent is how a command that another program has started, as its private child, talks to that program.
// The Python package is the other end, and the two are always built together, so the protocol may change freely.
//
// Standard input carries orders, each of four little-endian uint64: what to do, a channel's token, and on Windows the
// handles of its pipes. A [Channel] is a pair of pipes that carries one call at a time. Each thread of the parent, and
// each process that it forks, makes channels of its own, so calls never wait for one another's bytes.
package parent

import (
	"context"
	"encoding/binary"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

const (
	orderSize = 32

	orderAttach = 1 // brings a new channel's pipes
	orderCancel = 2 // cancels a channel's call, and ends the channel
)

// Attend gives each channel to serve, on a goroutine of its own, with a context that ends when the channel is
// cancelled. Its result ends when the parent does, or closes standard input.
//
// The process then heeds no signal that asks it to stop. One that is meant for the parent often reaches its children
// too, and the parent must still be able to commit.
func Attend(serve func(context.Context, *Channel)) context.Context {
	signal.Reset()
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	life, end := context.WithCancel(context.Background())
	detach(end)
	go func() {
		defer end()
		var cancels sync.Map // by token
		for {
			var order [orderSize]byte
			in, out, err := readOrder(order[:])
			if err != nil {
				return
			}
			token := binary.LittleEndian.Uint64(order[8:])
			if cancel, open := cancels.Load(token); open && order[0] == orderCancel {
				cancel.(context.CancelFunc)()
			}
			if order[0] != orderAttach || in == nil {
				continue
			}
			ctx, cancel := context.WithCancel(life)
			cancels.Store(token, cancel)
			go func() {
				serve(ctx, newChannel(in, out, cancel))
				cancel()
				cancels.Delete(token)
				_, _ = in.Close(), out.Close()
			}()
		}
	}()
	return life
}
