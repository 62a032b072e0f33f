package main

// The Go side of the Python package, which starts this program as its child. python/segivf/_engine.py is the other.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/parent"
)

const (
	// progressInterval is how often a long call says how far it is. On Windows, Python sees Ctrl-C only then.
	progressInterval = 100 * time.Millisecond
	// lastMoments is how long the process may go on, to release its index, once Python has gone.
	lastMoments = 2 * time.Second
)

func pythonCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "python", Short: "Work for the Python package, as its child", Hidden: true}
	index := &cobra.Command{Use: "index", Args: cobra.NoArgs, Run: func(*cobra.Command, []string) {
		s := newSession()
		<-parent.Attend(s.serve).Done()
		ended, end := context.WithTimeout(context.Background(), lastMoments)
		defer end()
		go func() {
			_ = s.close(ended, &call{request: &request{Discard: true}}) // no one is left to tell
			s.locator.close()
			end()
		}()
		<-ended.Done()
	}}
	serve := serveCommand()
	run := serve.RunE
	serve.RunE = func(cmd *cobra.Command, args []string) error {
		cmd.SetContext(parent.Attend(func(context.Context, *parent.Channel) {}))
		return run(cmd, args)
	}
	cmd.AddCommand(index, serve)
	return cmd
}

// An operation is one thing that Python can ask for.
type operation struct {
	run  func(*session, context.Context, *call) error
	long bool // it reports its progress
}

var operations = map[string]operation{
	"open":         {(*session).open, true},
	"close":        {(*session).close, true},
	"upsert":       {sharing((*session).upsert), true},
	"delete":       {sharing((*session).delete), true},
	"commit":       {sharing((*session).commit), true},
	"compact":      {sharing((*session).compact), true},
	"add":          {(*session).add, true},
	"rollback":     {(*session).rollback, true},
	"refresh":      {(*session).refresh, true},
	"backup":       {(*session).backup, true},
	"search_batch": {current((*session).searchBatch), true},
	"search":       {current((*session).search), false},
	"get":          {current((*session).get), false},
	"count":        {current((*session).count), false},
	"scroll":       {current((*session).scroll), false},
	"stats":        {current((*session).stats), false},
}

// A call is a request, and the means to answer it.
type call struct {
	*request
	data    []byte // what is left of it
	answer  *parent.Pickle
	channel *parent.Channel

	mu   sync.Mutex
	done any // the share of the work, or nil if it is unknown
}

// serve answers one channel's calls. After a cancelled one, the parent waits for the channel to end.
func (s *session) serve(ctx context.Context, channel *parent.Channel) {
	var answer parent.Pickle
	var last *request
	for ctx.Err() == nil {
		text, data, err := channel.Receive()
		if err != nil {
			return
		}
		c := &call{request: last, data: data, answer: answer.Start("result"), channel: channel}
		if last == nil || last.text != string(text) {
			c.request, err = readRequest(text)
		}
		if err == nil {
			err = s.run(ctx, c)
		}
		if err != nil {
			answer.Start(errorKind(err)).String(message(err))
		}
		channel.Send(&answer)
		last = nil
		if err == nil && c.Op == "search" { // One search's text is often the next one's too.
			last = c.request
		}
	}
}

func (s *session) run(ctx context.Context, c *call) error {
	op, known := operations[c.Op]
	if !known {
		return fmt.Errorf("this binary doesn't know the call %q", c.Op)
	}
	if op.long {
		defer c.reportProgress()()
	}
	return op.run(s, ctx, c)
}

// reportProgress goes on until stop returns.
func (c *call) reportProgress() (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var timer *time.Timer
	stopped := false
	timer = time.AfterFunc(progressInterval, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !stopped {
			c.tell("progress", c.done)
			timer.Reset(progressInterval)
		}
	})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

func (c *call) advance(done any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done = done
}

// tell sends a message ahead of the answer.
func (c *call) tell(kind string, value any) {
	var p parent.Pickle
	p.Start(kind).Value(value)
	c.channel.Send(&p)
}

// badInput marks an error as the caller's fault, which the library's own are already.
type badInput struct{ error }

func (badInput) Is(target error) bool { return target == segivf.ErrInvalid }

func invalid(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

// errorKind names the exception that stands for an error.
func errorKind(err error) string {
	switch {
	case errors.Is(err, segivf.ErrCorrupt):
		return "CorruptError"
	case errors.Is(err, segivf.ErrInvalid):
		return "InvalidError"
	case errors.Is(err, segivf.ErrNoIndex), errors.Is(err, fs.ErrNotExist):
		return "NotFoundError"
	case errors.Is(err, segivf.ErrLocked), errors.Is(err, segivf.ErrTakenOver):
		return "LockedError"
	case errors.Is(err, segivf.ErrReadOnly):
		return "ReadOnlyError"
	case errors.Is(err, segivf.ErrClosed):
		return "ClosedError"
	}
	return "Error"
}
