package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/segivf/segivf/iopath"
)

// Scope says what a snapshot is of.
type Scope int

// The scopes.
const (
	OfCollection Scope = iota // the call's collection
	OfStorage                 // every collection, and the aliases
)

// Snapshot describes an archive that the service keeps.
type Snapshot struct {
	Name     string
	Created  time.Time
	Size     int64
	Checksum string // its SHA-256 in hex, unless someone else put it there without one
}

const (
	snapshotsFolder = "snapshots"
	// checksumEnding is added to a snapshot's name for the object that has its checksum.
	checksumEnding = ".sha256"
)

// snapshotName is compiled on first use, which spares the start of every command.
var snapshotName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.~-]{0,200}\.snapshot$`) })

// shelf returns the folder of a scope's snapshots. They outlast their collection, so that need not exist.
func (c *Call) shelf(scope Scope) string {
	if scope == OfStorage {
		return snapshotsFolder + "/storage"
	}
	_ = c.resolve(true) // a store that is failing shows when the folder is read
	return snapshotsFolder + "/collections/" + folderOf(c.name)
}

// CreateSnapshot makes a snapshot while writes go on. Unless wait is set it only begins to, and returns nil.
func (c *Call) CreateSnapshot(scope Scope, wait bool) (*Snapshot, error) {
	if err := c.service.Writable(); err != nil {
		return nil, err
	}
	if scope == OfCollection {
		if err := c.present(); err != nil {
			return nil, err
		}
	}
	made, scratch := new(Snapshot), c.service.scratch()
	err := c.job("make a snapshot", scratch, wait, func(job *Call) (err error) {
		*made, err = job.makeSnapshot(scope, scratch)
		return err
	})
	if err != nil || !wait {
		return nil, err
	}
	return made, nil
}

func (c *Call) makeSnapshot(scope Scope, scratch string) (Snapshot, error) {
	s, shelf, stem := c.service, c.shelf(scope), "storage"
	if scope == OfCollection {
		stem = folderOf(c.name)
	}
	if err := iopath.MakeDir(scratch); err != nil {
		return Snapshot{}, err
	}
	file, err := os.Create(filepath.Join(scratch, "archive"))
	if err != nil {
		return Snapshot{}, err
	}
	digest := sha256.New()
	if err := c.pack(io.MultiWriter(file, digest), scope, scratch); err != nil {
		_ = file.Close() // it is thrown away
		return Snapshot{}, err
	}
	info, err := file.Stat()
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return Snapshot{}, err
	}
	made := Snapshot{Created: info.ModTime(), Size: info.Size(), Checksum: hex.EncodeToString(digest.Sum(nil))}
	stamp := made.Created.UTC().Format("-2006-01-02-15-04-05-")
	made.Name = stem + stamp + strings.ToLower(rand.Text()[:8]) + ".snapshot"
	object := shelf + "/" + made.Name
	if err := s.own.write(c.ctx, object+checksumEnding, made.Checksum+"  "+made.Name+"\n"); err != nil {
		return Snapshot{}, err
	}
	if err := s.own.take(c.ctx, object, file.Name()); err != nil {
		return Snapshot{}, err
	}
	s.Logger.Info("snapshot made", "snapshot", object, "bytes", made.Size)
	return made, nil
}

// Snapshots lists a scope's snapshots, the oldest first.
func (c *Call) Snapshots(scope Scope) (list []Snapshot, err error) {
	shelf := c.shelf(scope)
	objects, err := c.service.own.list(c.ctx, shelf)
	if err := cmp.Or(err, c.spend(nameCost*len(objects))); err != nil {
		return nil, err
	}
	for _, object := range objects {
		if !snapshotName().MatchString(object.Name) {
			continue
		}
		checksum, err := c.checksumOf(shelf + "/" + object.Name)
		if err != nil {
			return nil, err
		}
		list = append(list, Snapshot{object.Name, object.Modified, object.Size, checksum})
	}
	if list == nil && scope == OfCollection {
		return nil, c.present()
	}
	slices.SortStableFunc(list, func(a, b Snapshot) int { return a.Created.Compare(b.Created) })
	return list, nil
}

// checksumOf returns "" for a snapshot that has none.
func (c *Call) checksumOf(object string) (string, error) {
	text, err := c.service.own.read(c.ctx, object+checksumEnding, 2*sha256.Size)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !checksumText.Match(text) {
		return "", nil
	}
	return string(text), err
}

// findSnapshot returns a snapshot's object and size.
func (c *Call) findSnapshot(scope Scope, name string) (object string, size int64, err error) {
	absent := NotFound.Errorf("Not found: Snapshot `%.255s` doesn't exist!", name)
	if !snapshotName().MatchString(name) {
		return "", 0, absent
	}
	object = c.shelf(scope) + "/" + name
	size, err = c.service.own.size(c.ctx, object)
	if errors.Is(err, fs.ErrNotExist) {
		err = absent
	}
	return object, size, err
}

// Archive returns a snapshot's contents and size.
func (c *Call) Archive(scope Scope, name string) (Source, int64, error) {
	object, size, err := c.findSnapshot(scope, name)
	own := c.service.own
	return func(ctx context.Context) (io.ReadCloser, error) { return own.open(ctx, object) }, size, err
}

// SnapshotsFolder returns where the service of a directory keeps its snapshots.
func SnapshotsFolder(dir string) string { return localObjects(dir).at(snapshotsFolder) }

// DeleteSnapshot deletes a snapshot.
func (c *Call) DeleteSnapshot(scope Scope, name string) error {
	s := c.service
	if err := s.Writable(); err != nil {
		return err
	}
	object, _, err := c.findSnapshot(scope, name)
	if err != nil {
		return err
	}
	if err := s.own.remove(c.ctx, object); err != nil {
		return err
	}
	s.Logger.Info("snapshot deleted", "snapshot", object)
	return s.own.remove(c.ctx, object+checksumEnding)
}
