package segment

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// The endings of an index's files.
const (
	SegmentFile  = ".seg"
	DeletesFile  = ".del"
	ManifestFile = ".manifest"
	LogFile      = ".log"
	TempFile     = ".tmp"
)

var (
	dataName     = regexp.MustCompile(`^[0-9a-f]{16}\.(seg|del|log)$`)
	manifestName = regexp.MustCompile(`^[0-9]{20}-[0-9a-f]{16}\.manifest$`)
	tempName     = regexp.MustCompile(`^([0-9a-f]{16}|scratch-([0-9]+|[A-Z2-7]{26,}))\.tmp$`)
)

// NewFileName returns a name that has never been used.
func NewFileName(ending string) string { return NewID().String() + ending }

// Owned reports whether a name is one that an index gives its files.
func Owned(name string) bool {
	return dataName.MatchString(name) || manifestName.MatchString(name) || tempName.MatchString(name)
}

func readManifest(dir iopath.Dir, name string) (*Manifest, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	data := make([]byte, file.Size())
	size, err := file.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	m, err := parseManifest(dir.Path(name), data[:size])
	if err == nil && m.Name != name {
		return nil, errs.Corrupt(dir.Path(name), "it was written as %.80q", m.Name)
	}
	return m, err
}

// Manifests reads those that are sound and whose files are all there, newest first. Only a backup keeps several.
func Manifests(dir iopath.Dir) (manifests []*Manifest, err error) {
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	missing := func(file string) bool { return !slices.Contains(names, file) }
	for _, name := range slices.Backward(names) {
		if !manifestName.MatchString(name) {
			continue
		}
		switch m, err := readManifest(dir, name); {
		case errors.Is(err, errs.ErrCorrupt), errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(m.Files(), missing):
			manifests = append(manifests, m)
		}
	}
	return manifests, nil
}

// LatestManifest reads the newest manifest whose files are all there, unless it is called known,
// when it returns nil. A crash before a commit's last sync can keep the manifest and lose another
// new file; the manifest before it then still exists. If none is complete, it returns the newest.
func LatestManifest(dir iopath.Dir, known string) (*Manifest, error) {
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	return latest(dir, names, known)
}

func latest(dir iopath.Dir, names []string, known string) (*Manifest, error) {
	missing := func(file string) bool {
		_, found := slices.BinarySearch(names, file)
		return !found
	}
	var newest *Manifest
	for _, name := range slices.Backward(names) {
		if !manifestName.MatchString(name) {
			continue
		}
		if name == known {
			return nil, nil
		}
		m, err := readManifest(dir, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(m.Files(), missing) {
			return m, nil
		}
		if newest == nil {
			newest = m
		}
	}
	switch at := slices.IndexFunc(names, dataName.MatchString); {
	case newest != nil:
		return newest, nil
	case at >= 0:
		return nil, errs.Corrupt(dir.Path(""), "it has %s, but its %s file is missing (%w)",
			names[at], ManifestFile, fs.ErrNotExist)
	}
	return nil, fmt.Errorf("%w in %s", errs.ErrNoIndex, dir.Path(""))
}

// Stranger returns the first of the named files whose header names another index, or "".
// Files that are unfinished or unreadable say nothing either way. Nor do a damaged manifest and the files that
// one of the index's own manifests lists, since a flipped bit would make them look foreign.
func Stranger(dir iopath.Dir, names []string, index ID) string {
	var own []string
	for _, name := range names {
		if !manifestName.MatchString(name) {
			continue
		}
		if m, err := readManifest(dir, name); errors.Is(err, errs.ErrCorrupt) {
			own = append(own, name)
		} else if err == nil && m.Schema.Index == index {
			own = append(own, m.Files()...)
		}
	}
	for _, name := range names {
		if !dataName.MatchString(name) && !manifestName.MatchString(name) || slices.Contains(own, name) {
			continue
		}
		file, err := dir.Open(name)
		if err != nil {
			continue
		}
		var header [headerSize]byte
		_, err = file.ReadAt(header[:], 0)
		if errors.Join(err, file.Close()) == nil && string(header[:len(magic)]) == magic &&
			ID(binary.LittleEndian.Uint64(header[16:])) != index {
			return name
		}
	}
	return ""
}

// OpenMember opens one entry as a set, which the caller releases.
func (m *Manifest) OpenMember(dir iopath.Dir, e Entry) (*Set, error) {
	return m.openAll(dir, []Entry{e}, nil, nil)
}

// adopt takes over the codecs that an earlier schema also has, so that segments with one centre go on
// sharing one. It reports whether that schema has every column.
func (s Schema) adopt(earlier Schema) bool {
	for i := range s.Columns {
		c, was := &s.Columns[i], earlier.Column(s.Columns[i].ID)
		if was == nil {
			return false
		}
		if c.Codec == nil {
			continue
		}
		c.Codec = cmp.Or(was.codec(centreID(c.Codec)), c.Codec)
		if c.Next != nil {
			c.Next = cmp.Or(was.codec(centreID(c.Next)), c.Next)
		}
		for j, older := range c.Older {
			c.Older[j] = cmp.Or(was.codec(centreID(older)), older)
		}
	}
	return true
}

func (m *Manifest) openAll(dir iopath.Dir, entries []Entry, old *Set, reads *iopath.Reads) (*Set, error) {
	// A segment that was opened without a column would go on lacking it.
	if old != nil && (old.Index != m.Schema.Index || !m.Schema.adopt(old.Schema)) {
		old = nil
	}
	held := &State{Schema: m.Schema, Checkpoint: m.Checkpoint, Generation: m.Generation}
	defer func() { held.release() }()
	workers, members := 1, make([]Member, len(entries))
	if _, remote := dir.(iopath.RemoteDir); remote {
		workers = opensAtOnce
	}
	err := parallel.For(context.Background(), workers, len(entries), 1, func(_, i, _ int) error {
		return m.open(&members[i], dir, entries[i], old, reads)
	})
	held.Members = slices.DeleteFunc(members, func(m Member) bool { return m.Segment == nil })
	if err != nil {
		return nil, err
	}
	return NewSet(*held), nil
}

// opensAtOnce is how many remote segments are opened side by side. Each waits for two rounds of requests.
const opensAtOnce = 32

// open fills in a member, with references that the caller releases even after an error.
func (m *Manifest) open(member *Member, dir iopath.Dir, e Entry, old *Set, reads *iopath.Reads) (err error) {
	var prior Member
	if old != nil {
		if at := slices.IndexFunc(old.Members, func(o Member) bool { return o.Place == e.Place }); at >= 0 {
			prior = old.Members[at]
		}
	}
	member.Segment = prior.Segment
	if member.Segment != nil {
		member.Retain()
	} else {
		member.Segment, err = Open(dir, m.Schema, e.Place, reads)
		if err != nil {
			return err
		}
		member.unknown = e.unknown
	}

	var folded *Folded
	if e.Deletes == prior.Deletes.File() {
		folded = prior.Deletes.folded
		folded.retain()
	} else if e.Deletes != "" {
		folded, err = OpenFolded(dir, e.Deletes, member.Segment)
		if err != nil {
			return err
		}
	}
	if folded != nil {
		member.Deletes = Deletes{folded: folded, count: folded.count}
	}
	var recent []uint32
	for row, rest := uint64(0), e.Recent; len(rest) > 0; {
		gap, n := binary.Uvarint(rest)
		if n <= 0 || gap >= uint64(member.Rows())-row {
			return errs.Corrupt(dir.Path(m.Name), "it deletes rows that segment %s lacks", e.Name)
		}
		row, rest = row+gap, rest[n:]
		recent = append(recent, uint32(row))
	}
	return member.Deletes.guard(func() error {
		member.Deletes = member.Deletes.With(recent...)
		if member.Live() != e.Live {
			path := dir.Path(cmp.Or(e.Deletes, e.File))
			return errs.Corrupt(path, "it leaves %d rows, and %s expects %d", member.Live(), m.Name, e.Live)
		}
		return nil
	})
}

// Load opens the latest manifest, without its log. It returns nothing if that manifest is
// called known. It uses the segments that old, which may be nil, has open.
// A writer in another process may replace the commit meanwhile; Load then starts again.
func Load(dir iopath.Dir, known string, old *Set, reads *iopath.Reads) (*Set, *Manifest, error) {
	var (
		tried   []string
		failure error
	)
	for {
		names, err := dir.List()
		if err != nil {
			return nil, nil, err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !Owned(name) })
		if failure != nil && slices.Equal(names, tried) {
			return nil, nil, failure
		}
		m, err := latest(dir, names, known)
		if m != nil {
			var set *Set
			set, err = m.openAll(dir, m.Entries, old, reads)
			if err == nil {
				return set, m, nil
			}
		}
		tried = names
		switch {
		case errors.Is(err, errs.ErrNoIndex), errors.Is(err, fs.ErrNotExist) && errors.Is(err, errs.ErrCorrupt):
			failure = err
		case errors.Is(err, fs.ErrNotExist):
			failure = errs.Corrupt(dir.Path(""), "%w", err)
		default:
			return nil, nil, err
		}
	}
}
