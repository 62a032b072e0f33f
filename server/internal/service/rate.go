package service

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// RateError refuses a call that is over its collection's rate limit. It wraps an *Error.
type RateError struct {
	error
	// Seconds is how long until the call would be let through. It is 0 if it never would.
	Seconds int
}

func (e *RateError) Unwrap() error { return e.error }

// tokens are what is left of a collection's reads or writes in a minute. They come back steadily.
type tokens struct {
	mu      sync.Mutex
	limiter *rate.Limiter
}

// take takes n tokens, if there is a limit. A new limit starts with all of its tokens.
func (t *tokens) take(kind string, n int, perMinute *int) error {
	if perMinute == nil {
		return nil
	}
	prefix := "Rate limiting exceeded: " + kind + " rate limit exceeded"
	if n > *perMinute {
		const format = "%s, request larger than rate limiter capacity, please try to split your request"
		return &RateError{error: Overloaded.Errorf(format, prefix)}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.limiter == nil || t.limiter.Burst() != *perMinute {
		t.limiter = rate.NewLimiter(rate.Limit(*perMinute)/60, *perMinute)
	}
	now := time.Now()
	if t.limiter.AllowN(now, n) {
		return nil
	}
	left := t.limiter.TokensAt(now)
	seconds := int(math.Ceil((float64(n) - left) / float64(t.limiter.Limit())))
	const format = "%s: Operation requires %d tokens but only %.1f were available. Retry after %ds"
	return &RateError{Overloaded.Errorf(format, prefix, n, left, seconds), seconds}
}
