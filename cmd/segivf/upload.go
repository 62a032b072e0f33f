package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/importer"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/vecfile"
)

func isServer(address string) bool {
	return strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
}

// An uploader is a run of add whose index is a collection of a running server.
type uploader struct {
	*adder
	to     *importer.Collection
	exists bool
	next   uint64 // the id of the next row that has none
	counts bool   // whether next is known
}

func (a *adder) upload(address string, paths []string) (err error) {
	for _, flag := range []string{"text", "coarse", "tenant", "expiry", "sparse", "idf", "multivector"} {
		if a.cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s needs the index's directory, and not a server's URL", flag)
		}
	}
	u := uploader{adder: a}
	u.to, err = importer.RemoteCollection(address, a.key)
	if err != nil {
		return err
	}
	a.dir, a.bar = address, newProgress(a.cmd, nil)
	start := time.Now()
	err = u.run(paths)
	a.bar.clear()
	switch {
	case u.to.Unauthorized(err):
		return fmt.Errorf("%w; give --api-key", err)
	case err != nil && a.added > 0:
		return fmt.Errorf("%w; at least the first %s stayed in the collection", err, report.Count(a.added, "row"))
	case err == nil:
		note(a.cmd, "added %s to %s in %.1f s", report.Count(a.added, "row"), address, time.Since(start).Seconds())
	}
	return err
}

func (u *uploader) run(paths []string) (err error) {
	u.kinds.served, err = u.to.Columns(u.cmd.Context())
	if err != nil {
		return err
	}
	u.exists = u.kinds.served != nil
	if u.exists {
		dense := maps.Clone(u.kinds.served)
		maps.DeleteFunc(dense, func(_ string, c segivf.Column) bool { return c.Kind != segivf.DenseColumn })
		u.column, err = chooseAmong(dense, u.columnName)
		if err := cmp.Or(err, agree(u.dir, "metric", u.column.Metric, u.wanted.Metric)); err != nil {
			return err
		}
		if u.wanted.Precision != 0 {
			note(u.cmd, "--precision has no effect, since the collection exists")
		}
	}
	sizes, err := u.survey(paths, u.admit)
	if err != nil {
		return err
	}
	u.bar = newProgress(u.cmd, sizes)
	err = u.eachFile(paths, func(i int, o vecfile.Options) error {
		return readFile(u.cmd, paths[i], o, u.follow, func(b batch) error {
			for _, notice := range b.notices {
				u.bar.note("%s", notice)
			}
			err := u.send(b)
			u.bar.advance(i, b.progress, u.added)
			return err
		})
	})
	if err == nil && !u.exists && u.column.Dim == 0 {
		return errors.New("there are no rows, so there is no dimension to create a collection with")
	}
	return err
}

// admit checks a file against the collection's vector, or chooses one to suit it.
func (u *uploader) admit(info vecfile.Info) error {
	if info.Dim == 0 || u.column.Dim != 0 {
		return u.fits(info)
	}
	c, err := u.columnFor(info)
	c.Metric, c.Precision = cmp.Or(c.Metric, segivf.Cosine), cmp.Or(c.Precision, segivf.Int8)
	u.column = column{u.columnName, c}
	return err
}

func (u *uploader) send(b batch) error {
	ctx := u.cmd.Context()
	if err := u.admit(b.Info); err != nil || len(b.rows) == 0 {
		return err
	}
	others, err := u.takeAllKinds(b)
	if err != nil {
		return err
	}
	if !u.exists {
		if err := u.to.Create(ctx, u.column.name, u.column.Column); err != nil {
			return err
		}
		u.exists = true
	}
	if err := u.number(b); err != nil {
		return err
	}
	if err := u.to.Upsert(ctx, u.column.name, b.rows, others); err != nil {
		return fmt.Errorf("%s: from %v on: %w", b.Name, b.rows[0].Place, err)
	}
	u.added += len(b.rows)
	return nil
}

// number gives ids to rows that have none, past the largest number that the collection has.
func (u *uploader) number(b batch) (err error) {
	if b.rows[0].ID != "" {
		u.counts = false
		return nil
	}
	if !u.counts {
		u.next, err = u.to.NextNumber(u.cmd.Context())
		if err != nil {
			return err
		}
		u.counts = true
	}
	if b.rows[0].Number == 0 {
		u.bar.note("%s: numbering the rows from %d", b.Name, u.next)
	}
	for i := range b.rows {
		b.rows[i].ID = strconv.FormatUint(u.next, 10)
		u.next++
	}
	return nil
}
