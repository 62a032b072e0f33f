// Package parallel spreads a loop over goroutines that may read memory mappings.
package parallel

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Fault is the error of a read or write at an address that the system refused, as it does in the
// mapping of a truncated file or a bad disk.
type Fault struct{ Addr uintptr }

func (f *Fault) Error() string { return fmt.Sprintf("memory fault at address %#x", f.Addr) }

// Aborted is the error of a call that Abort has ended. It says nothing of the data that was being read.
type Aborted struct{ error }

func (a *Aborted) Unwrap() error { return a.error }

// Abort unwinds to the nearest Guard, which returns err. It is for mapped bytes that could not be fetched, and so
// ends a read just as a fault in them would.
func Abort(err error) { panic(&Aborted{err}) }

// Guard calls fn, and turns a memory fault on this goroutine into a *Fault. It also ends an Abort. Every other panic,
// a nil dereference included, goes on.
func Guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Aborted:
			err = r
		case interface {
			runtime.Error
			Addr() uintptr
		}:
			err = &Fault{Addr: r.Addr()}
		default:
			panic(r)
		}
	}()
	return fn()
}

// For calls fn for each chunk [from, to) of [0, n), under Guard. Chunks start at the multiples of
// grain and are handed out in order. Calls that run at once have different values of worker, all
// below max(workers, 1); the caller's goroutine is worker 0. No chunk starts after an error or
// once ctx is done. For waits for every call, and returns the first error.
func For(ctx context.Context, workers, n, grain int, fn func(worker, from, to int) error) error {
	if n <= 0 {
		return nil
	}
	grain = min(max(grain, 1), n)
	chunks := (n-1)/grain + 1
	var (
		next   atomic.Int64
		failed atomic.Pointer[error]
		others sync.WaitGroup
	)
	work := func(worker int) {
		err := Guard(func() error {
			for failed.Load() == nil {
				chunk := int(next.Add(1) - 1)
				if chunk >= chunks {
					break
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := fn(worker, chunk*grain, min((chunk+1)*grain, n)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			failed.CompareAndSwap(nil, new(err))
		}
	}
	for worker := 1; worker < min(workers, chunks); worker++ {
		others.Go(func() { work(worker) })
	}
	work(0)
	others.Wait()
	if err := failed.Load(); err != nil {
		return *err
	}
	return nil
}
