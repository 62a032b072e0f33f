package remote

import (
	"context"
	"maps"
	"time"

	"github.com/segivf/segivf/iopath"
)

const (
	// maxCommitLife is how long a commit stays once a base has replaced it. A reader must list the commits twice in
	// that time, and a writer collects once, so less would cost both more listings.
	maxCommitLife = time.Minute
	// minPause keeps a very short grace from making the collector spin.
	minPause = 20 * time.Millisecond
)

func (d *Dir) commitLife() time.Duration { return min(d.Grace, maxCommitLife) }

func (d *Dir) wakeCollector() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// collectUntilClosed collects some time after each change, and goes on while anything is waiting for its time.
func (d *Dir) collectUntilClosed() {
	for waiting := false; ; waiting = d.collectOrLog(d.life) {
		if !waiting {
			select {
			case <-d.changed:
			case <-d.life.Done():
				return
			}
		}
		select {
		case <-time.After(max(d.commitLife(), minPause)):
		case <-d.life.Done():
			return
		}
	}
}

func (d *Dir) collectOrLog(ctx context.Context) (waiting bool) {
	waiting, err := d.collect(ctx)
	if err != nil && ctx.Err() == nil {
		d.Logger.Warn("unused objects will be removed later", "error", err)
	}
	return waiting || err != nil
}

// collect removes what no reader and no later commit can need. That holds for ever once it holds, so it is safe
// however late its requests arrive, and after a takeover. It reports whether something was too young.
func (d *Dir) collect(ctx context.Context) (waiting bool, err error) {
	folders := [...]Place{d.In(commitsFolder), d.In(dataFolder)}
	var listed [len(folders)][]iopath.Object
	err = each(ctx, len(folders), func(i int) (err error) {
		listed[i], err = d.Store.Entries(ctx, folders[i].Path, 0)
		return folders[i].failed("list", err)
	})
	if err != nil {
		return false, err
	}
	base, needed, waiting := d.needed() // after the listing, so that it covers each of this writer's files in that
	var unused []Place
	for _, o := range listed[0] {
		switch number := numberOf(o.Name); {
		case number == 0 || number >= base || o.Size == 0: // a fence stays, since its writer may only be paused
		case d.Grace > 0 && time.Since(o.Modified) < d.commitLife():
			waiting = true
		default:
			unused = append(unused, folders[0].In(o.Name))
		}
	}
	for _, o := range listed[1] {
		if term := termOf(o.Name); term > 0 && term <= d.term && !needed[o.Name] {
			object := folders[1].In(o.Name)
			d.Cache.Forget(iopath.Remote{Store: d.Store, Name: object.Path, URL: object.URL, Size: o.Size})
			unused = append(unused, object)
		}
	}
	if err := each(ctx, len(unused), func(i int) error { return unused[i].remove(ctx) }); err != nil {
		return waiting, err
	}
	return waiting, d.abortUploads(ctx)
}

// needed returns the first commit and the objects that must stay, and whether any of those is only in its grace.
func (d *Dir) needed() (base uint64, objects map[string]bool, waiting bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	objects = d.now.objects()
	maps.Copy(objects, d.unsure)
	for name := range d.own {
		objects[dataName(d.term, name)] = true
	}
	for name := range d.inGrace() {
		objects[name], waiting = true, true
	}
	return d.now.base, objects, waiting
}

// abortUploads frees the parts that the writers before a takeover have left.
func (d *Dir) abortUploads(ctx context.Context) error {
	store, hasParts := d.Store.(iopath.PartStore)
	if !hasParts || !d.abandoned {
		return nil
	}
	d.abandoned = false // a store or a policy that refuses would refuse for ever
	data := d.In(dataFolder)
	earlier := func(name string) bool { return termOf(name) > 0 && termOf(name) < d.term }
	return data.failed("abort the uploads in", store.AbortUploads(ctx, data.Path, earlier))
}
