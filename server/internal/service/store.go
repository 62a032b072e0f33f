package service

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/segivf/segivf/iopath"
)

// ownFolder has what the service keeps besides its collections: the aliases and the snapshots.
const ownFolder = ".segivf"

// objects are the contents of ownFolder, by their names within it.
type objects struct {
	store  iopath.Store
	folder string
}

func localObjects(dir string) objects {
	return objects{iopath.LocalStore(), path.Join(filepath.ToSlash(dir), ownFolder)}
}

func (o objects) at(name string) string { return o.folder + "/" + name }

func (o objects) size(ctx context.Context, name string) (int64, error) {
	return o.store.Size(ctx, o.at(name))
}

func (o objects) open(ctx context.Context, name string) (io.ReadCloser, error) {
	return o.store.Read(ctx, o.at(name), 0, iopath.ToEnd)
}

// read returns the first bytes of a small object.
func (o objects) read(ctx context.Context, name string, most int64) ([]byte, error) {
	body, err := o.store.Read(ctx, o.at(name), 0, most)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(body)
	return data, errors.Join(err, body.Close())
}

func (o objects) write(ctx context.Context, name, text string) error {
	return o.store.Put(ctx, o.at(name), strings.NewReader(text))
}

// take makes an object of a scratch file that has been synced and closed.
func (o objects) take(ctx context.Context, name, scratch string) error {
	if o.store == iopath.LocalStore() { // which spares a copy
		folder := filepath.Dir(o.at(name))
		if err := iopath.MakeDir(folder); err != nil {
			return err
		}
		if err := iopath.Rename(scratch, o.at(name)); err != nil {
			return err
		}
		return iopath.SyncDir(folder)
	}
	file, err := os.Open(scratch)
	if err != nil {
		return err
	}
	return errors.Join(o.store.Put(ctx, o.at(name), file), file.Close())
}

func (o objects) list(ctx context.Context, folder string) ([]iopath.Object, error) {
	return o.store.List(ctx, o.at(folder))
}

func (o objects) remove(ctx context.Context, name string) error {
	return o.store.Remove(ctx, o.at(name))
}

// tidy removes what a crash has left: unfinished objects, and the checksums of snapshots that aren't there.
func (o objects) tidy(ctx context.Context) error {
	all, err := o.store.List(ctx, o.folder)
	present := map[string]bool{}
	for _, object := range all {
		present[object.Name] = true
	}
	for name := range present {
		snapshot, isChecksum := strings.CutSuffix(name, checksumEnding)
		if strings.HasSuffix(name, ".tmp") || isChecksum && !present[snapshot] {
			err = errors.Join(err, o.remove(ctx, name))
		}
	}
	return err
}
