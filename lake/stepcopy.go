package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// indexCopy describes a generation that a scheduler keeps in Hudi's metadata
// table. Its files travel to and from the store through a local folder.
type indexCopy struct {
	Pointer table.Pointer `json:"pointer"`
	// Files has the size of the generation's own file, and of each of its shards.
	Files map[string]int64 `json:"files"`
}

// exportIndex describes the generation of old's index that serves the current
// snapshot, if any does, and writes those of its files that old lacks to folder.
func (t *Table) exportIndex(ctx context.Context, old indexCopy, folder string) (*indexCopy, error) {
	s, err := t.state(ctx)
	if err != nil {
		return nil, err
	}
	found, err := t.nearest(ctx, s, old.Pointer.Index, s.Current)
	if err != nil || found.Generation == nil {
		return nil, err
	}
	store, uris := t.store(old.Pointer.Index), map[string]bool{}
	if err := mark(ctx, store, []table.Pointer{found.pointer}, uris); err != nil {
		return nil, err
	}
	next := &indexCopy{found.pointer, map[string]int64{}}
	for uri := range uris {
		name := filepath.Base(uri)
		size, kept := old.Files[name]
		if !kept {
			size, err = download(ctx, store.Files, uri, filepath.Join(folder, name))
			if err != nil {
				return nil, err
			}
		}
		next.Files[name] = size
	}
	return next, nil
}

func download(ctx context.Context, files *storage.Client, uri, path string) (int64, error) {
	size, err := files.Size(ctx, uri)
	if err != nil {
		return 0, err
	}
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	return size, errors.Join(files.Copy(ctx, f, uri, 0, size), f.Close())
}

// indexAndInstant keeps a pointer that came from outside within the store.
var indexAndInstant = regexp.MustCompile(`^[\w-]+/\d+$`)

// planImport names the files of c that the store lacks. It returns nil if the
// store's own index is as new.
func (t *Table) planImport(ctx context.Context, c indexCopy) ([]string, error) {
	names := slices.Sorted(maps.Keys(c.Files))
	foreign := func(name string) bool { return !generation.Owns(name) }
	if !indexAndInstant.MatchString(c.Pointer.Index+"/"+c.Pointer.Snapshot) || slices.ContainsFunc(names, foreign) {
		return nil, fmt.Errorf("no index has the pointer %+v and the files %q", c.Pointer, names)
	}
	pointers, err := t.format.Pointers(ctx)
	asNew := func(p table.Pointer) bool { return p.Index == c.Pointer.Index && !p.Time.Before(c.Pointer.Time) }
	if err != nil || slices.ContainsFunc(pointers, asNew) {
		return nil, err
	}
	missing := []string{}
	for _, name := range names {
		size, err := t.info.Files.Size(ctx, t.store(c.Pointer.Index).URI(name))
		if err != nil && !storage.Lost(err) {
			return nil, err
		}
		if size != c.Files[name] {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// importIndex puts the files in folder into the store, and publishes c.
func (t *Table) importIndex(ctx context.Context, c indexCopy, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		f, err := os.Open(filepath.Join(folder, entry.Name()))
		if err != nil {
			return err
		}
		err = t.info.Files.Put(ctx, t.store(c.Pointer.Index).URI(entry.Name()), f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	if err := t.format.Publish(ctx, c.Pointer, ""); !errors.Is(err, table.ErrConflict) {
		return err
	}
	return nil // A builder has indexed the snapshot meanwhile.
}
