package writer

import (
	"context"
	"errors"
	"fmt"

	"github.com/segivf/segivf/internal/errs"
)

// errAgain says that a batch must start again, since the columns changed or a rollback came meanwhile.
var errAgain = errors.New("the index changed under the batch")

// Write applies a batch to the buffer. It first flushes a full buffer. The batch freezes the centre of
// any column to which it brings enough vectors. After an error it has left no trace.
func (w *Writer) Write(ctx context.Context, b Batch) error {
	if b.Checkpoint != nil && len(*b.Checkpoint) > MaxCheckpoint {
		return errs.Invalid("the checkpoint has %d bytes, and the limit is %d", len(*b.Checkpoint), MaxCheckpoint)
	}
	return w.call(ctx, func(ctx context.Context) error {
		if err := w.stall(ctx); err != nil {
			return err
		}
		if err := w.account.makeRoom(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, errs.ErrClosed) {
			return fmt.Errorf("buffered writes fill the memory budget, and flushing them failed: %w", err)
		} else if err != nil {
			return err
		}
		for {
			w.sets.expire() // so that no edit brings a row back
			if err := w.write(ctx, b); !errors.Is(err, errAgain) {
				return err
			}
		}
	})
}

func (w *Writer) write(ctx context.Context, b Batch) error {
	schema := w.Current.Peek().Schema
	if w.dueForCentre(schema, b.Ops) != nil {
		freeze := func(ctx context.Context) error { return w.writeAndFreeze(ctx, b) }
		return holding(ctx, freeze, w.committing, w.flushing)
	}
	rows, err := encode(ctx, schema, b.Ops, w.Workers)
	if err != nil {
		return err
	}
	return w.buffers.write(ctx, schema, b, rows)
}
