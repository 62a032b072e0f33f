package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/segivf/segivf"
)

var (
	plainName     = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]*$`)
	windowsDevice = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)
	notPlain      = regexp.MustCompile(`[^a-z0-9_]+`)
	hashedFolder  = regexp.MustCompile(`^[a-z0-9_]+~[0-9a-f]{32}$`)
)

// folderOf maps a name to one path element that is valid, and distinct from every other
// name's, on every file system, including those that ignore case.
func folderOf(name string) string {
	const longestPlain = 128
	if len(name) <= longestPlain && plainName.MatchString(name) && !windowsDevice.MatchString(name) {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.40s~%x", notPlain.ReplaceAllString(strings.ToLower(name), "_"), digest[:16])
}

// maxName is the most characters in the name of a collection.
const maxName = 255

func checkName(name string) error {
	if name == "." || name == ".." || !utf8.ValidString(name) || utf8.RuneCountInString(name) > maxName ||
		strings.ContainsAny(name, `<>:"/\|?*`) || strings.ContainsFunc(name, unicode.IsControl) {
		const rule = `use at most 255 characters, and none of < > : " / \ | ? *`
		return OutOfBounds.Errorf("%.100q can't name a collection: %s", name, rule)
	}
	return nil
}

// systemFolders lie at the root of a volume, and only the system may read them.
var systemFolders = []string{"lost+found", "System Volume Information"}

// mayBeServed reports whether a folder's name could be that of a collection.
func mayBeServed(base string) bool {
	return base != "" && base[0] != '.' && checkName(base) == nil && !slices.Contains(systemFolders, base)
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
	// writers counts the calls that wait for the collection to be open for writing.
	writers atomic.Int32
	// borrowed is set if a program or a command made the index. That may want to write it again at any time.
	borrowed atomic.Bool
	// reads and writes are what is left of strict mode's rate limits. They outlast a closing.
	reads, writes tokens

	// These are guarded by the service's mu.
	holders int
	name    string // of its collection, if it is known to have one
	failure error  // why that could not be opened or read, when it was last tried
}

// whole is all of a folder's access.
const whole = math.MaxInt32

// errAbsent says that a folder has no collection: it is missing, or holds no index.
var errAbsent = errors.New("no such collection")

// holdFor holds the folder of a name: that which the service would make, or else one that someone has given the very
// name.
func (s *Service) holdFor(ctx context.Context, name string) (*folder, error) {
	base := folderOf(name)
	if base == name || s.serves(base, name) || hashedFolder.MatchString(name) {
		return s.hold(base), nil
	}
	if s.serves(name, name) {
		return s.hold(name), nil
	}
	named, err := s.home.hasExactly(ctx, name)
	made := false
	if named {
		made, err = s.home.has(ctx, base)
	}
	switch {
	case err != nil:
		return nil, err
	case named && !made:
		return s.hold(name), nil
	}
	return s.hold(base), nil
}

// serves reports whether a folder is known to have a collection.
func (s *Service) serves(base, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.folders[base]
	return f != nil && f.name == name
}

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
	has, err := s.home.has(ctx, f.base)
	if err != nil {
		return "", err
	}
	if !has {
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
		own, err := s.home.stored(ctx, f.base)
		var stored string
		if err == nil {
			f.borrowed.Store(!own.collection)
			stored, err = own.nameIn(f.base)
		}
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
		case !hashedFolder.MatchString(f.base):
			name = f.base
		}
		s.note(f, name, err)
		return nil
	})
	return name, err
}

func isAbsence(err error) bool {
	deleted := errors.Is(err, fs.ErrNotExist) && !errors.Is(err, segivf.ErrCorrupt)
	return deleted || errors.Is(err, errAbsent) || errors.Is(err, segivf.ErrNoIndex)
}

// nameIn returns the name of the collection in a folder.
func (own stored) nameIn(base string) (string, error) {
	s, err := own.read()
	switch {
	case err != nil:
		return "", err
	case !hashedFolder.MatchString(base):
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
