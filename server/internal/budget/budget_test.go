package budget

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// fill admits claims of one size until one is refused.
func fill(t *testing.T, b *Budget, size int64) (claims []*Claim) {
	for {
		c, err := b.Admit(t.Context(), size)
		if err != nil {
			return claims
		}
		claims = append(claims, c)
	}
}

func TestLargeRequestsLeaveRoomForSmallerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(512*mib, 512)
		var all []*Claim
		for _, size := range []int64{145 * mib, 20 * mib, 5 * mib, mib, 64 << 10} {
			claims := fill(t, b, size)
			if _, used := b.InUse(); len(claims) == 0 || used > 512*mib {
				t.Errorf("%d claims of %d bytes got in, and %d bytes are in use", len(claims), size, used)
			}
			all = append(all, claims...)
		}
		for _, c := range all {
			c.Release()
		}
		if claims, used := b.InUse(); claims != 0 || used != 0 {
			t.Error(claims, used)
		}
	})
}

func TestSpend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(8*mib, 1)
		claims := fill(t, b, 3*mib)
		if err := claims[0].Spend(6 * mib); len(claims) != 2 || !errors.Is(err, ErrFull) {
			t.Fatal(len(claims), err)
		}
		time.AfterFunc(patience/2, claims[0].Release)
		if err := claims[1].Spend(8 * mib); err != nil {
			t.Error("the memory that came free while it waited:", err)
		}
		if err := claims[1].Spend(1); !errors.Is(err, ErrTooLarge) {
			t.Error(err)
		}
	})
}

func TestOnlyStalledClientsAreDroppedAndOnlyForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(8*mib, 1)
		claims, results := fill(t, b, 3*mib), make(chan error)
		for i, pause := range []time.Duration{stall / 2, time.Hour} {
			go func() {
				var err error
				for n := 0; n < 100 && err == nil; n++ {
					body, client := io.Pipe()
					timer := time.AfterFunc(pause, func() { _ = client.Close() })
					read := func() error { _, err := io.ReadAll(body); return err }
					err = claims[i].Exchange(read, func() { _ = body.Close() })
					timer.Stop()
				}
				claims[i].Release()
				results <- err
			}()
		}
		time.Sleep(10 * stall)
		if claims, _ := b.InUse(); claims != 2 {
			t.Error("a claim was dropped while nobody lacked room")
		}
		if admitted := fill(t, b, 3*mib); len(admitted) != 1 {
			t.Errorf("%d claims took the place of one", len(admitted))
		}
		if stalled, steady := <-results, <-results; !errors.Is(stalled, ErrFull) || steady != nil {
			t.Error(stalled, steady)
		}
	})
}

func TestSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(8*mib, 1)
		claims := fill(t, b, mib)
		if first, second := claims[0].Start(), claims[1].Start(); first != nil || !errors.Is(second, ErrFull) {
			t.Error(first, second)
		}
		if _, err := b.Admit(t.Context(), 1); !errors.Is(err, ErrFull) {
			t.Error("admitted with no slot free:", err)
		}
		claims[0].Release()
		if err := claims[1].Start(); err != nil {
			t.Error(err)
		}
	})
}

func TestWritesLeaveRoomForReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, b := range []*Budget{New(32*mib, 1000), New(1000*mib, 16)} {
			start := func(admit func(context.Context, int64) (*Claim, error)) (started int) {
				for {
					c, err := admit(t.Context(), 128<<10)
					if err != nil || c.Start() != nil {
						return started
					}
					started++
				}
			}
			if writes, reads := start(b.AdmitWrite), start(b.Admit); reads == 0 || writes < 4*reads {
				t.Errorf("%d writes started, and then %d reads", writes, reads)
			}
		}
	})
}

func TestALargeRequestWaitsLongerThanASmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(512*mib, 1)
		if err := fill(t, b, 512*mib)[0].Start(); err != nil {
			t.Fatal(err)
		}
		waits := map[int64]time.Duration{1: patience, 80 * mib: patience + time.Second, 512 * mib: mostPatience}
		for size, want := range waits {
			start := time.Now()
			if _, err := b.Admit(t.Context(), size); !errors.Is(err, ErrFull) || (time.Since(start)-want).Abs() > poll {
				t.Errorf("%d bytes: %v after %v", size, err, time.Since(start))
			}
		}
	})
}
