package segivf

import (
	"context"

	"github.com/segivf/segivf/internal/probe"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/reader"
)

// readable is an Index, a Snapshot, or a test's type that embeds one.
type readable interface {
	read(context.Context, func(reader.Reader) error) error
}

func init() {
	probe.Open = func(dir, options any) (any, error) {
		o := options.(Options)
		if err := o.fill(); err != nil {
			return nil, err
		}
		return open(dir.(iopath.Dir), o)
	}
	probe.Read = func(v any, do func(state any) error) error {
		return v.(readable).read(context.Background(), func(r reader.Reader) error { return do(r.State) })
	}
	probe.Idle = func(ctx context.Context, ix any) error { return ix.(*Index).idle(ctx) }
	probe.EvictFine = func(ix any) (resident int, err error) {
		err = ix.(*Index).read(context.Background(), func(r reader.Reader) error {
			for _, m := range r.Members {
				pages, err := m.EvictFine()
				if resident += pages; err != nil {
					return err
				}
			}
			return nil
		})
		return resident, err
	}
}

// idle waits for the merges, and then for the pinned copies and the choice of read path.
func (ix *Index) idle(ctx context.Context) error {
	if ix.writer != nil {
		if err := ix.writer.AwaitIdle(ctx); err != nil {
			return err
		}
	}
	return ix.reads.CatchUp(ctx)
}
