// Package retry repeats a write that has collided with another.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Writers that collide wait for a random time, whose limit doubles from
// firstPause. conflictTries then outlasts about five seconds of collisions.
const (
	firstPause    = 20 * time.Millisecond
	conflictTries = 10
)

// While calls write again while it fails with conflict.
func While(ctx context.Context, conflict error, write func() error) error {
	for try := 0; ; try++ {
		if err := write(); !errors.Is(err, conflict) || try+1 == conflictTries {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(firstPause << try)):
		}
	}
}
