package remote

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// A state is what a chain of commits adds up to. It never changes.
type state struct {
	position
	contents
	writer        segment.ID
	base          uint64
	sum           segment.ID // of the head
	manifest, log []byte
}

// after returns the state that a commit leads to. Only the newest state may be extended, since they share the log.
func (s state) after(c *commit) state {
	s.position, s.writer, s.sum = position{head: c.Number, top: c.Number}, c.Writer, c.sum
	if c.Base != c.Number {
		s.log = append(s.log, c.body...)
		return s
	}
	size := c.Files[c.Manifest].Size
	s.base, s.contents, s.manifest, s.log = c.Base, c.contents, c.body[:size:size], slices.Clip(c.body[size:])
	return s
}

func (p Place) commit(number uint64) Place { return p.In(commitsFolder).In(numberName(number)) }

func (p Place) readCommit(ctx context.Context, number uint64) (*commit, error) {
	object := p.commit(number)
	data, err := object.read(ctx)
	if err != nil {
		return nil, err
	}
	return decode(object.URL, number, data)
}

// newest reads the newest state in three round trips at most. It fetches only the commits that last lacks.
// If they are damaged, it returns the error with their position.
func (p Place) newest(ctx context.Context, last state) (state, error) {
	var (
		tried   uint64
		failure error
	)
	for {
		at, err := p.In(commitsFolder).position(ctx)
		switch {
		case err != nil:
			return state{}, err
		case at.head == 0:
			return state{position: at}, nil
		case at.head == tried:
			return state{position: at}, failure
		case at.head == last.head && at.stamp != last.stamp:
			last = state{}
		}
		s, err := p.stateAt(ctx, at.head, last)
		s.position = at
		// The writer may have removed the chain meanwhile, and then there is a newer head.
		switch tried = at.head; {
		case errors.Is(err, fs.ErrNotExist):
			failure = errs.Corrupt(p.URL, "%v", err)
		case errors.Is(err, errs.ErrCorrupt):
			failure = err
		default:
			return s, err
		}
	}
}

func (p Place) stateAt(ctx context.Context, number uint64, s state) (state, error) {
	if number == s.head {
		return s, nil
	}
	head, err := p.readCommit(ctx, number)
	if err != nil {
		return state{}, err
	}
	first := head.Base
	if head.Base == s.base && head.Writer == s.writer && s.head < number {
		first = s.head + 1
	}
	chain := make([]*commit, number-first)
	err = each(ctx, len(chain), func(i int) (err error) {
		chain[i], err = p.readCommit(ctx, first+uint64(i))
		return err
	})
	if err != nil {
		return state{}, err
	}
	for _, c := range append(chain, head) {
		if c.Base != head.Base || c.Number != c.Base && c.Previous != s.sum {
			return state{}, errs.Corrupt(p.commit(c.Number).URL, "it doesn't follow the commit before it")
		}
		s = s.after(c)
	}
	return s, nil
}

// Update moves a Dir that is only read to the newest commit. It must not run twice at once.
func (d *Dir) Update(ctx context.Context) error {
	// A commit that followed the last listing is too young to have been removed. So if it is absent, there is none.
	if now := d.state(); time.Since(d.listed) < d.commitLife()/2 && now.head > 0 && now.top == now.head {
		if current, err := d.isHead(ctx, now.head); current || err != nil {
			return err
		}
	}
	return d.load(ctx)
}

// isHead asks for two objects, which costs far less than a listing. The commit itself goes if its index is deleted.
func (d *Dir) isHead(ctx context.Context, number uint64) (bool, error) {
	var exists [2]bool
	err := each(ctx, len(exists), func(i int) (err error) {
		exists[i], err = d.commit(number + uint64(i)).exists(ctx)
		return err
	})
	return err == nil && exists[0] && !exists[1], err
}

func (d *Dir) load(ctx context.Context) error {
	start := time.Now()
	next, err := d.newest(ctx, d.state())
	if err != nil && (!d.Discard || !errors.Is(err, errs.ErrCorrupt)) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.now, d.listed = next, start
	return nil
}
