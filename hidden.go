package segivf

// This file has all that the server, the commands and the tests reach by hidden.Of. It is no part of the API.

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/writer"
)

type (
	hiddenOfLocation  = hidden.Part[storage]
	hiddenOfCache     = hidden.Part[diskCache]
	hiddenOfResources = hidden.Part[moreResources]
	hiddenOfSnapshot  = hidden.Part[moreOfView]
	hiddenOfIndex     = hidden.Part[moreOfIndex]
)

func init() { filter.Unwrap = func(public any) filter.Filter { return public.(Filter).f } }

// storage is what a Location's path lies in. The zero value is the file system.
type storage struct {
	Store  iopath.Store
	Scheme string // goes before the path in messages, as "s3://" does
	// Lease acts as TakeOver for as long as it is held, and ends the writer's commits once it is lost.
	Lease *remote.Lease
	// Dir is what Open takes in place of the path, in order to count or fail each call.
	Dir iopath.Dir
}

// Place returns a folder of the Store.
func (s *storage) Place(path string) remote.Place {
	path = strings.TrimRight(path, "/")
	return remote.Place{Store: s.Store, Path: path, URL: s.Scheme + path}
}

// Traffic returns the counts of the Store, for all that use it. They are zero if it keeps none.
func (s *storage) Traffic() iopath.Traffic {
	if store, counts := s.Store.(iopath.MeteredStore); counts {
		return store.Traffic()
	}
	return iopath.Traffic{}
}

type diskCache struct{ *iopath.Cache }

type moreResources struct {
	// CopyBudget bounds pins and matches as CacheBudget does, but has no say in the read path. So it suits a process
	// whose own memory is limited, while its files may fill the page cache. The default is CacheBudget.
	CopyBudget int64
}

type moreOfView struct{ v *view }

// Read calls do with the segments that are visible.
func (m moreOfView) Read(ctx context.Context, do func(reader.Reader) error) error {
	return m.v.read(ctx, do)
}

// SearchKeywordGroups is SearchGroups by Qdrant's rules. Only strings and integers are keys, and a document with
// any other value at the path joins no group. If q has nothing to rank by, documents rank by id, with a score of 0.
func (m moreOfView) SearchKeywordGroups(ctx context.Context, q Query, path string, size int) ([]Group, error) {
	return m.v.searchGroups(ctx, q, query.Grouping{Path: path, Size: size, Keywords: true})
}

// FacetAmong is Facet of the values that pass a test.
func (m moreOfView) FacetAmong(ctx context.Context, f Facet, counts func(value any) bool) ([]FacetValue, error) {
	return m.v.facet(ctx, f, counts)
}

// CopyOver makes a folder of a bucket hold a copy of what is visible, in place of any index that is there, even a
// damaged one. It needs that as a writer does. Readers move from the one to the other in one step, which may have
// been taken in spite of an error. The generations are then those of the copy.
func (m moreOfView) CopyOver(ctx context.Context, to Location) error {
	return m.v.read(ctx, func(r reader.Reader) error {
		dir, err := to.discarding(ctx)
		if err != nil {
			return err
		}
		if err := dir.Claim(ctx, to.claimConfig(acceptAny)); err != nil {
			return err
		}
		return errors.Join(writer.Replace(ctx, *r.State, dir), dir.Close())
	})
}

// Settings returns what SetSettings was given, or "".
func (m moreOfView) Settings() (settings string) {
	_ = m.v.inspect(func(r reader.Reader) error {
		settings = r.Settings
		return nil
	})
	return settings
}

type moreOfIndex struct {
	moreOfView
	ix *Index
}

func newIndex() *Index {
	ix := new(Index)
	*hidden.Of(ix) = moreOfIndex{moreOfView{&ix.view}, ix}
	return ix
}

// UsePointIDs makes the index take and give ids as a collection would store them. It must precede any other use.
func (m moreOfIndex) UsePointIDs() { m.ix.ids.form = pointIDs }

const maxSettings = 1 << 20

// SetSettings stores up to 1 MiB of JSON for the server: the payload indexes, the metadata and the rest that its
// clients set. It is apart from the checkpoint, which stays the writing program's. The change is durable with the
// next Commit, and Rollback undoes it.
func (m moreOfIndex) SetSettings(ctx context.Context, settings string) error {
	if len(settings) > maxSettings || settings != "" && !json.Valid([]byte(settings)) {
		return errs.Invalid("settings must be JSON of at most %d bytes", maxSettings)
	}
	return m.ix.alter(ctx, func(schema *segment.Schema) error {
		schema.Settings = settings
		return nil
	})
}

// SetIDF changes Column.IDF of a sparse column, which only searches use. The change is visible and durable as
// AddColumn's is.
func (m moreOfIndex) SetIDF(ctx context.Context, name string, idf bool) error {
	return m.ix.alter(ctx, func(schema *segment.Schema) error {
		at, err := schema.NeedKind(name, segment.SparseKind)
		if err == nil {
			schema.Columns[at].IDF = idf
		}
		return err
	})
}

// AwaitIdle waits for the merges, and then for the pinned copies and the choice of read path.
func (m moreOfIndex) AwaitIdle(ctx context.Context) error {
	if m.ix.writer != nil {
		if err := m.ix.writer.AwaitIdle(ctx); err != nil {
			return err
		}
	}
	return m.ix.reads.CatchUp(ctx)
}

// EvictFine drops the fine records from the page cache, and returns how many of their pages are still resident.
func (m moreOfIndex) EvictFine() (resident int, err error) {
	err = m.v.inspect(func(r reader.Reader) error {
		for _, member := range r.Members {
			pages, err := member.EvictFine()
			if err != nil {
				return err
			}
			resident += pages
		}
		return nil
	})
	return resident, err
}
