package server

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/segivf/segivf/server/internal/budget"
	"github.com/segivf/segivf/server/internal/service"
)

// formBytes is what a form may add to the snapshot in it.
const formBytes = 64 << 10

// runUpload is runWrite for a handler that reads the body by itself, as a stream.
func (h handler) runUpload(c *call) error {
	c.streams = true
	return h.runWrite(c)
}

// stream reads a body of any length in constant memory. Its client has the usual time for each exchange.
type stream struct {
	call    *call
	left    int64 // that the body may still have
	buffer  []byte
	unused  []byte // of the buffer
	failure error
}

func (s *stream) tooLarge() error {
	const text = "the snapshot is larger than the limit of %d bytes"
	return service.Invalid.Errorf(text, s.call.server.options.MaxSnapshotBytes)
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.unused) == 0 && s.failure == nil && s.call.unread {
		s.failure = s.fill()
	}
	switch {
	case s.failure != nil:
		return 0, s.failure
	case len(s.unused) == 0:
		return 0, io.EOF
	}
	n := copy(p, s.unused)
	s.unused = s.unused[n:]
	return n, nil
}

func (s *stream) fill() error {
	c, control := s.call, http.NewResponseController(s.call.writer)
	if s.buffer == nil {
		s.buffer = make([]byte, 0, exchangeBytes)
	}
	// The deadline is lifted between two exchanges, since HTTP/2 can't put off one that has passed.
	_ = control.SetReadDeadline(time.Now().Add(c.server.options.ClientTimeout))
	c.body = s.buffer
	err := c.claim.Exchange(c.readSome, func() { _ = control.SetReadDeadline(time.Now()) })
	s.unused, c.body = c.body, nil
	c.stalled = errors.Is(err, budget.ErrFull)
	if err != nil {
		return err
	}
	_ = control.SetReadDeadline(time.Time{})
	s.left -= int64(len(s.unused))
	if s.left < 0 {
		return s.tooLarge()
	}
	return nil
}
