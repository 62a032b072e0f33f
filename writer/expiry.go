package writer

import (
	"github.com/segivf/segivf/segment"
)

// expire publishes the current set without the rows that have expired, as any other edit would.
// Searches don't wait for that: they leave those rows out by themselves.
func (s *sets) expire() {
	if !s.current.Peek().ExpiryDue(s.now()) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(s.current.Peek().Clone())
}

// watchExpiry has a writer look for expired rows now and then, so that merges drop them though nobody writes.
func (w *Writer) watchExpiry(set *segment.Set) {
	if set.Expiry == "" || w.watching.Swap(true) {
		return
	}
	w.expiryTimer.Store(w.life.after(segment.ExpiryHorizon, func() {
		w.watching.Store(false)
		w.sets.expire()
		w.scheduler.poke()
	}))
}
