package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

var (
	plainName        = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]{0,127}$`)
	windowsDevice    = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)
	notPlain         = regexp.MustCompile(`[^a-z0-9_]+`)
	collectionFolder = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]*(~[0-9a-f]{32})?$`)
)

// folderOf maps a name to one path element that is valid, and distinct from every other
// name's, on every file system, including those that ignore case.
func folderOf(name string) string {
	if plainName.MatchString(name) && !windowsDevice.MatchString(name) {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.40s~%x", notPlain.ReplaceAllString(strings.ToLower(name), "_"), digest[:16])
}

func checkName(name string) error {
	if name == "." || name == ".." || !utf8.ValidString(name) || utf8.RuneCountInString(name) > 255 ||
		strings.ContainsAny(name, `<>:"/\|?*`) || strings.ContainsFunc(name, unicode.IsControl) {
		const rule = `use at most 255 characters, and none of < > : " / \ | ? *`
		return OutOfBounds.Errorf("%.100q can't name a collection: %s", name, rule)
	}
	return nil
}

// folder is what the service knows about one entry of its directory, which need not exist.
type folder struct {
	base string
	// access is shared by the calls that use the collection. It is taken whole to close, make or delete it.
	access *semaphore.Weighted
	// opening lets one of those calls open the collection, while the others wait.
	opening    *semaphore.Weighted
	open       atomic.Pointer[collection]
	operations atomic.Uint64

	// These are guarded by the service's mu.
	holders int
	name    string // of its collection, if it is known to have one
	failure error  // why that could not be opened or read, when it was last tried
}

// whole is all of a folder's access.
const whole = math.MaxInt32

// errAbsent says that a folder has no collection: it is missing or empty, or has another program's index.
var errAbsent = errors.New("no such collection")

func (s *Service) path(f *folder) string { return filepath.Join(s.dir, f.base) }

// hold returns the one record of a folder. The caller must let it go.
func (s *Service) hold(base string) *folder {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.folders[base]
	if f == nil {
		base = strings.Clone(base) // it may be part of a long URL
		f = &folder{base: base, access: semaphore.NewWeighted(whole), opening: semaphore.NewWeighted(1)}
		s.folders[base] = f
	}
	f.holders++
	return f
}

// letGo forgets a folder that has nothing, so that requests for absent collections leave no trace.
func (s *Service) letGo(f *folder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.holders--
	if f.holders == 0 && f.name == "" && f.failure == nil && f.open.Load() == nil {
		delete(s.folders, f.base)
	}
}

func (s *Service) known() []*folder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.folders))
}

// identify returns the name of the folder's collection without opening it, or errAbsent. A damaged collection has
// a name too, unless only its files could tell it and the caller has not given it as asked.
func (s *Service) identify(ctx context.Context, f *folder, asked string) (name string, err error) {
	if s.Closed() {
		return "", ErrShutDown
	}
	if info, err := os.Stat(s.path(f)); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		s.note(f, "", errAbsent)
		return "", errAbsent
	}
	s.mu.Lock()
	name, failed := f.name, f.failure != nil
	s.mu.Unlock()
	if name != "" && !failed {
		return name, nil
	}
	err = s.visit(ctx, func() error {
		stored, err := storedName(s.path(f))
		switch {
		case isAbsence(err):
			s.note(f, "", err)
			return errAbsent
		case err == nil:
			name = stored
			s.mu.Lock()
			defer s.mu.Unlock()
			f.name = name
			return nil
		case asked != "":
			name = strings.Clone(asked)
		case folderOf(f.base) == f.base:
			name = f.base
		}
		s.note(f, name, err)
		return nil
	})
	return name, err
}

func isAbsence(err error) bool {
	deleted := errors.Is(err, fs.ErrNotExist) && !errors.Is(err, segivf.ErrCorrupt)
	return deleted || errors.Is(err, errAbsent) || errors.Is(err, segivf.ErrNoIndex) || errors.Is(err, errForeign)
}

// storedName reads a collection's name from its manifest alone, which is several times quicker than opening it.
// No log can hold another name, since a collection is closed before it gets its folder.
func storedName(path string) (string, error) {
	manifest, err := segment.LatestManifest(iopath.OS(path), "")
	if err == nil {
		return nameIn(filepath.Base(path), manifest.Checkpoint)
	}
	// A writer may have replaced that manifest meanwhile, which Open allows for.
	index, err := peek(path)
	if err != nil {
		return "", err
	}
	defer index.Close() //nolint:errcheck // only read
	return nameIn(filepath.Base(path), index.Checkpoint())
}

// peek opens an index for a brief look.
func peek(path string) (*segivf.Index, error) {
	return segivf.Open(path, segivf.Options{ReadOnly: true, NoPin: true, Resources: &segivf.Resources{OpenFiles: 1}})
}

func nameIn(base string, checkpoint []byte) (string, error) {
	s, err := readSettings(checkpoint)
	switch {
	case err != nil:
		return "", err
	case folderOf(base) == base:
		return base, nil
	case folderOf(s.Name) != base:
		return "", fmt.Errorf("the collection %q belongs in a folder named %s", s.Name, folderOf(s.Name))
	}
	return s.Name, nil
}

// note records how an attempt to open or read a folder's collection ended. It logs a failure unless it is the same
// as the last.
func (s *Service) note(f *folder, name string, err error) {
	absent := isAbsence(err)
	s.mu.Lock()
	before := f.failure
	switch {
	case absent:
		f.name, f.failure = "", nil
	case err != nil:
		f.name, f.failure = name, err
		s.failures++
	default:
		f.name, f.failure = name, nil
	}
	s.mu.Unlock()
	switch {
	case absent:
	case err != nil && (before == nil || before.Error() != err.Error()):
		s.Logger.Error("collection failed", "collection", name, "folder", f.base, "error", err)
	case err == nil && before != nil:
		s.Logger.Info("collection opens again", "collection", name)
	}
}
