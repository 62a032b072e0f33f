package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/segivf/segivf/server/internal/budget"
	"github.com/segivf/segivf/server/internal/service"
)

const (
	// exchangeBytes is how much is read from a client, or written to it, between two looks at whether it has stalled.
	exchangeBytes = 64 << 10
	// bodyCost is the memory for each byte of a body: itself and its strings, and as much again for the collector.
	bodyCost = 4
	// expectedCost adds what the vectors of an upsert take, so that most requests need no more than they came in with.
	expectedCost = 5
	// discardRate limits the bytes of refused bodies that are read each second. It takes about a fifth of a core.
	discardRate = 512 << 20
	// unadmittedTimeout is how long a body that nobody will use may keep its connection, for each exchange. It
	// outlasts the wait for admission, since HTTP/2 can't put off a deadline that has passed.
	unadmittedTimeout = 4 * time.Second
)

// admit makes the call's claim, by the length that the body is said to have.
func (c *call) admit() error {
	length := c.request.ContentLength
	if c.streams {
		length = exchangeBytes
	} else if length > c.server.options.MaxBodyBytes {
		return c.tooLarge()
	}
	if encoding := c.request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(http.StatusUnsupportedMediaType, "not supported: the Content-Encoding %.40q", encoding)
	}
	return c.claimFor(length)
}

func (c *call) claimFor(length int64) (err error) {
	admit := c.server.budget.Admit
	if c.writes {
		admit = c.server.budget.AdmitWrite
	}
	c.claim, err = admit(c.request.Context(), 2*exchangeBytes+expectedCost*max(length, 0))
	return err
}

func (c *call) tooLarge() error {
	return service.Invalid.Errorf("the body is larger than the limit of %d bytes", c.server.options.MaxBodyBytes)
}

func (c *call) readBody() error {
	limit, control := c.server.options.MaxBodyBytes, http.NewResponseController(c.writer)
	if c.unread {
		_ = control.SetReadDeadline(c.start.Add(c.server.options.ClientTimeout))
	}
	for c.unread && !c.streams {
		if len(c.body) == cap(c.body) {
			// A body of unknown length doubles. The last byte of room is for finding the end.
			more := c.request.ContentLength + 1
			if more <= int64(len(c.body)) {
				more = min(int64(max(len(c.body), exchangeBytes/bodyCost)), limit+1-int64(len(c.body)))
			}
			if err := c.claim.Spend(bodyCost * int(more)); err != nil {
				return err
			}
			c.body = slices.Grow(c.body, int(more))
		}
		err := c.claim.Exchange(c.readSome, func() { _ = control.SetReadDeadline(time.Now()) })
		c.stalled = errors.Is(err, budget.ErrFull)
		switch {
		case int64(len(c.body)) > limit:
			return c.tooLarge()
		case err != nil:
			return err
		}
	}
	_ = control.SetReadDeadline(time.Time{}) // left in place, it would cancel a long search
	return c.claim.Spend(exchangeBytes)      // for the response
}

func (c *call) readSome() error {
	for end := min(len(c.body)+exchangeBytes, cap(c.body)); len(c.body) < end; {
		n, err := c.request.Body.Read(c.body[len(c.body):end])
		c.body = c.body[:len(c.body)+n]
		switch {
		case err == io.EOF:
			c.unread = false
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			const late = "the body took more than %v to arrive"
			return refuse(http.StatusRequestTimeout, late, c.server.options.ClientTimeout)
		case err != nil:
			return service.Invalid.Errorf("cannot read the body: %v", err)
		}
	}
	return nil
}

// discardBody follows a refusal over HTTP/1. Some clients read no answer until they have sent all, and would
// see only a reset connection. That is what they get under a flood, which would else take the admitted work's CPU.
func (c *call) discardBody() {
	s, length := c.server, c.request.ContentLength
	if http.NewResponseController(c.writer).Flush() != nil || c.stalled || c.request.Header.Get("Expect") != "" {
		return
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), time.Second)
	defer cancel()
	share := min(cmp.Or(max(length, 0), s.options.MaxBodyBytes), discardRate)
	if s.discards.Acquire(ctx, share) != nil {
		return
	}
	time.AfterFunc(time.Second, func() { s.discards.Release(share) })
	left := 8 * s.options.MaxBodyBytes
	if c.streams && c.claim != nil { // a large snapshot can be refused by its first bytes
		left = max(left, s.options.MaxSnapshotBytes)
	}
	for ; left > 0; left -= exchangeBytes {
		s.limitUnadmitted(c.writer, c.start)
		if _, err := io.CopyN(io.Discard, c.request.Body, exchangeBytes); err != nil {
			return
		}
	}
}

// limitUnadmitted sets the deadline for the next part of a body that no claim is reading.
// A ResponseWriter without deadlines leaves timeouts to its owner.
func (s *Server) limitUnadmitted(w http.ResponseWriter, start time.Time) {
	left := min(unadmittedTimeout, s.options.ClientTimeout-time.Since(start))
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(left))
}
