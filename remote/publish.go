package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/segivf/segivf/segment"
)

// Publish commits a manifest, with the first record of its log if it has one, and with some other files that are to
// stay. That takes one round trip, after another for the files that have yet to be sent.
func (d *Dir) Publish(m *segment.Manifest, others ...string) error {
	var body bytes.Buffer
	if err := m.Write(&body); err != nil {
		return err
	}
	c := &commit{contents: contents{Manifest: m.Name, Log: m.Log}}
	c.Files = map[string]entry{m.Name: {Size: int64(body.Len()), Time: time.Now().UnixMilli()}}
	if m.Log != "" {
		log, err := d.find(m.Log)
		if err != nil {
			return err
		}
		c.Files[m.Log] = log.entry
		body.Write(log.data)
	}
	c.body = body.Bytes()

	d.committing.Lock()
	defer d.committing.Unlock()
	if d.fenced {
		return d.takenOver()
	}
	names := slices.Compact(slices.Sorted(slices.Values(append(m.Files(), others...))))
	names = slices.DeleteFunc(names, func(name string) bool { return name == m.Name || name == m.Log })
	entries := make([]entry, len(names))
	err := each(d.life, len(names), func(i int) (err error) {
		entries[i], err = d.stored(names[i])
		return err
	})
	if err != nil {
		return err
	}
	for i, name := range names {
		c.Files[name] = entries[i]
	}
	c.Retired = d.retiredBy(c.contents)
	return d.put(d.life, c)
}

// objects returns the names of the objects that the files have.
func (c contents) objects() map[string]bool {
	names := map[string]bool{}
	for name, e := range c.Files {
		if e.Term != 0 {
			names[dataName(e.Term, name)] = true
		}
	}
	return names
}

// retiredBy returns the objects that readers may still want once there are new contents.
func (d *Dir) retiredBy(next contents) map[string]int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	retired, dropped, kept := d.inGrace(), d.now.objects(), next.objects()
	maps.Copy(dropped, d.unsure)
	for name := range dropped {
		if !kept[name] {
			retired[name] = time.Now().UnixMilli()
		}
	}
	return retired
}

// inGrace returns the retired objects that must stay. The caller holds mu.
func (d *Dir) inGrace() map[string]int64 {
	retired := map[string]int64{}
	for name, at := range d.now.Retired {
		if time.Since(time.UnixMilli(at)) < d.Grace {
			retired[name] = at
		}
	}
	return retired
}

// publishRecord commits a record of the log, in one round trip.
func (d *Dir) publishRecord(record []byte) error {
	if len(record) == 0 {
		return nil
	}
	d.committing.Lock()
	defer d.committing.Unlock()
	switch now := d.state(); {
	case d.doubt:
		return errors.New("a record cannot follow a commit that failed")
	case d.next-now.base >= maxChain:
		return d.put(d.life, now.restated(record))
	default:
		return d.put(d.life, &commit{Base: now.base, Previous: now.sum, body: record})
	}
}

// Confirm stands in for a commit that has nothing to put. It fails if a fence has the next number, in one round trip.
// The last commit must have succeeded.
func (d *Dir) Confirm(ctx context.Context) error {
	d.committing.Lock()
	defer d.committing.Unlock()
	if err := d.lease.check(ctx); err != nil {
		return err
	}
	taken, err := d.commit(d.next).exists(ctx)
	if taken || d.fenced {
		return d.takenOver()
	}
	return err
}

// restated returns a base that holds the state, with a further record if that is not nil.
func (s state) restated(record []byte) *commit {
	c := &commit{contents: s.contents, body: slices.Concat(s.manifest, s.log, record)}
	if log, listed := s.Files[s.Log]; listed {
		log.Size, c.Files = int64(len(s.log)+len(record)), maps.Clone(s.Files)
		c.Files[s.Log] = log
	}
	return c
}

// put gives a commit the next number. It is a base unless it names one. The caller holds committing.
func (d *Dir) put(ctx context.Context, c *commit) error {
	if d.fenced {
		return d.takenOver()
	}
	if err := d.lease.check(ctx); err != nil {
		return err
	}
	won, err := d.putNext(ctx, c)
	// If a failed commit had this number, the fence lies after it, and the number may have come free again.
	if won && d.doubt {
		won, err = d.isTop(ctx, c.Number)
	}
	d.doubt, d.fenced = err != nil, err == nil && !won
	if won {
		d.adopt(c)
		return nil
	}
	d.suspect(c.contents) // even a successor may have found it
	return cmp.Or(err, d.takenOver())
}

func (d *Dir) putNext(ctx context.Context, c *commit) (bool, error) {
	for isBase := c.Base == 0; ; {
		c.Number, c.Writer = d.next, d.id
		if isBase {
			c.Base = c.Number
		}
		object := d.commit(c.Number)
		won, found, err := object.create(ctx, c.encode())
		if won {
			d.next++
		}
		if won || err != nil {
			return won, err
		}
		// A commit of this writer's that failed may have arrived after all. A new state overrules it.
		if rival, err := decode(object.URL, c.Number, found); err != nil || rival.Writer != d.id {
			return false, nil
		}
		if c.Closed && c.Manifest != "" || !isBase {
			return false, object.failed("create", errors.New("a commit that had failed has arrived there"))
		}
		d.next++
	}
}

// suspect keeps some objects until a commit has listed them or retired them.
func (d *Dir) suspect(c contents) {
	d.mu.Lock()
	defer d.mu.Unlock()
	unsure := c.objects()
	maps.Copy(unsure, d.unsure)
	d.unsure = unsure
}

func (d *Dir) adopt(c *commit) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.now, d.unsure = d.now.after(c), nil
	delete(d.own, c.Log) // the state has it from now on
	d.wakeCollector()
}
