package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/s3store"
	"github.com/segivf/segivf/segment"
)

// unmaker is called before an index is created in dir. Its result removes that
// index again, once it is closed, with the directories that were made for it.
func (p *locator) unmaker(dir string) func() error {
	if s3store.IsAddress(dir) {
		return func() error { return p.deleteIfEmpty(dir) }
	}
	var made []string // innermost first
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	return func() error {
		if removed, err := removeIfEmpty(dir); !removed {
			return err
		}
		// The lock's file can go only with its directory: in one that stays, two
		// writers could each lock a different file of that name.
		if len(made) > 0 {
			_ = os.Remove(filepath.Join(dir, "LOCK"))
		}
		for _, path := range made {
			_ = os.Remove(path) // it stays if someone has put a file in it
		}
		return nil
	}
}

// deleteIfEmpty deletes an index in a bucket, unless another process has taken it up.
func (p *locator) deleteIfEmpty(address string) error {
	ctx := context.Background() // the run's own may have been interrupted
	ix, err := p.open(ctx, address, segivf.Options{ReadOnly: true})
	if err != nil {
		return nil // it was never made, or the run's own error says what is wrong
	}
	rows := ix.Stats().Rows
	if err := ix.Close(); err != nil || rows > 0 {
		return err
	}
	at, err := p.locate(ctx, address)
	if err != nil {
		return err
	}
	at.TakeOver = false
	if err := at.Delete(ctx); !errors.Is(err, segivf.ErrLocked) {
		return err
	}
	return nil
}

// removeIfEmpty removes an index's files, unless another process has taken it up.
func removeIfEmpty(path string) (removed bool, err error) {
	dir := iopath.OS(path)
	lock, err := dir.Lock()
	if err != nil {
		return false, nil // it was never made, or is in use
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if ix, err := segivf.Open(path, segivf.Options{ReadOnly: true}); err == nil {
		rows := ix.Stats().Rows
		if err := ix.Close(); err != nil || rows > 0 {
			return false, err
		}
	} else if !errors.Is(err, segivf.ErrNoIndex) {
		return false, nil // the run's own error says what is wrong with it
	}
	names, err := dir.List()
	for _, name := range names {
		if segment.Owned(name) {
			err = errors.Join(err, dir.Remove(name))
		}
	}
	return err == nil, err
}
