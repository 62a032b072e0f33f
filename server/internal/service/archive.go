package service

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// A snapshot is a tar archive of a server's directory, or of one folder of it, that starts with a label.
// docs/formats/server.md describes it.
const (
	snapshotFormat = 1
	labelEntry     = ownFolder + "/snapshot.json"
	aliasesEntry   = ownFolder + "/" + aliasesObject

	// maxLabelBytes and maxManifestBytes limit the entries that are read into memory whole.
	maxLabelBytes, maxManifestBytes = 8 << 20, 64 << 20
	// maxIndexFiles limits the files of one collection, each of which takes more of a disk than of an archive.
	maxIndexFiles = 10_000
)

// label is the JSON of labelEntry.
type label struct {
	Format      int               `json:"segivf_snapshot"`
	Collections map[string]string `json:"collections"` // their names, by folder
}

// pack writes an archive of the scope. It backs up one collection at a time, in a folder of scratch.
func (c *Call) pack(to io.Writer, scope Scope, scratch string) (err error) {
	names := []string{c.name}
	if scope == OfStorage {
		names, err = c.Names()
		if err != nil {
			return err
		}
	}
	l := label{snapshotFormat, map[string]string{}}
	for _, name := range names {
		f, err := c.service.holdFor(c.ctx, name)
		if err != nil {
			return err
		}
		l.Collections[f.base] = name
		c.service.letGo(f)
	}
	text, err := json.Marshal(l, json.Deterministic(true))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(to)
	if err := addEntry(archive, labelEntry, int64(len(text)), bytes.NewReader(text)); err != nil {
		return err
	}
	aliases := c.service.currentAliases(c.ctx)
	for _, folder := range slices.Sorted(maps.Keys(l.Collections)) {
		err := c.packCollection(archive, l.Collections[folder], folder, filepath.Join(scratch, "backup"))
		if deleted := scope == OfStorage && errors.Is(err, errAbsent); err != nil && !deleted {
			return err
		}
	}
	if scope == OfStorage {
		text, err := aliases.encode()
		if err := cmp.Or(err, addEntry(archive, aliasesEntry, int64(len(text)), bytes.NewReader(text))); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (c *Call) packCollection(archive *tar.Writer, name, folder, backup string) error {
	one := c.service.Begin(c.ctx, name, c.spend)
	defer one.End()
	defer c.service.discard(backup)
	if err := one.read(); err != nil {
		return err
	}
	one.Leave()
	if err := one.snapshot.Backup(c.ctx, backup); err != nil {
		one.Failed(err)
		return one.Describe(err)
	}
	dir := iopath.OS(backup)
	files, err := dir.List()
	if err != nil {
		return err
	}
	for _, base := range files {
		file, err := dir.Open(base)
		if err != nil {
			return err
		}
		contents := c.reader(io.NewSectionReader(file, 0, file.Size()))
		if err := errors.Join(addEntry(archive, folder+"/"+base, file.Size(), contents), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func addEntry(archive *tar.Writer, name string, size int64, contents io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := io.Copy(archive, contents)
	return err
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

// reader returns r, but it fails once the call has been cancelled.
func (c *Call) reader(r io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) {
		if err := c.ctx.Err(); err != nil {
			return 0, err
		}
		return r.Read(p)
	})
}

var (
	errCutShort    = Invalid.Errorf("the snapshot is cut short")
	errNotSnapshot = Invalid.Errorf("this is not a segivf snapshot. Qdrant's own snapshots can't be restored: " +
		"load it into a Qdrant, and copy its collections with `segivf import`")
)

// unpacked is what has been taken from an archive, and has yet to be verified.
type unpacked struct {
	folders map[string]string // the scratch folder of each collection, by the name that it will have
	aliases aliasTable
}

// unpacker reads an archive. No name in that becomes a path, but for those that the engine gives to its files.
type unpacker struct {
	unpacked
	archive *tar.Reader
	spend   Spend
	scratch string
	wanted  map[string]string // the names that collections will have, by their folders in the archive
	files   map[string]int    // how many each has so far
}

// unpack takes the scope from an archive to folders of scratch. It reads no further than the archive's end.
func (c *Call) unpack(from io.Reader, scope Scope, scratch string) (unpacked, error) {
	// The reader of tar takes the end of its input for the end of the archive, if that comes between two entries.
	whole := readFunc(func(p []byte) (int, error) {
		n, err := from.Read(p)
		switch {
		case err == io.EOF && n > 0:
			err = nil
		case err == io.EOF:
			err = errCutShort
		}
		return n, err
	})
	u := &unpacker{archive: tar.NewReader(whole), spend: c.spend, scratch: scratch, files: map[string]int{}}
	u.folders = map[string]string{}
	l, err := u.label()
	if err != nil {
		return unpacked{}, err
	}
	u.wanted = l.Collections
	if scope == OfCollection {
		u.wanted, err = l.only(c.name)
	}
	for err == nil {
		err = u.entry()
	}
	switch {
	case errors.Is(err, tar.ErrHeader), errors.Is(err, tar.ErrFieldTooLong), errors.Is(err, tar.ErrInsecurePath):
		return unpacked{}, Invalid.Errorf("the snapshot is damaged: %v", err)
	case !errors.Is(err, io.EOF):
		return unpacked{}, err
	case scope == OfStorage:
		return u.unpacked, nil
	case len(u.folders) == 0:
		return unpacked{}, Invalid.Errorf("the snapshot has no files of the collection")
	}
	return unpacked{folders: u.folders}, nil
}

// only chooses the folder from which to restore one collection: the only one, or the one that had that name.
func (l label) only(name string) (map[string]string, error) {
	for folder, was := range l.Collections {
		if len(l.Collections) == 1 || was == name {
			return map[string]string{folder: name}, nil
		}
	}
	return nil, Invalid.Errorf("the snapshot has %d collections, and none is named `%s`", len(l.Collections), name)
}

func (u *unpacker) label() (l label, err error) {
	first, err := u.archive.Next()
	if err == nil && first.Name != labelEntry || errors.Is(err, io.EOF) || errors.Is(err, errCutShort) ||
		errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) {
		return l, errNotSnapshot
	}
	if err != nil {
		return l, err
	}
	text, err := u.small(first, maxLabelBytes)
	if err != nil {
		return l, err
	}
	if err := json.Unmarshal(text, &l); err != nil {
		return l, Invalid.Errorf("the snapshot's %s is damaged: %.200v", labelEntry, err)
	}
	if l.Format != snapshotFormat {
		return l, Invalid.Errorf("the snapshot has format %d, but this server reads %d", l.Format, snapshotFormat)
	}
	return l, nil
}

// entryCost is the memory for each byte of an entry that is decoded: its text, and its members in a map.
const entryCost = 16

// small reads an entry of JSON.
func (u *unpacker) small(entry *tar.Header, most int64) ([]byte, error) {
	if err := checkEntry(entry, most); err != nil {
		return nil, err
	}
	if err := u.spend(entryCost * int(entry.Size)); err != nil {
		return nil, err
	}
	return io.ReadAll(u.archive)
}

// checkEntry accepts only a plain file, which unpacks to no more bytes than it takes in the archive.
func checkEntry(entry *tar.Header, most int64) error {
	marksHoles := func(record string) bool { return strings.HasPrefix(record, "GNU.sparse") }
	if entry.Typeflag != tar.TypeReg || slices.ContainsFunc(slices.Collect(maps.Keys(entry.PAXRecords)), marksHoles) {
		return Invalid.Errorf("the snapshot's %.200q is not a plain file", entry.Name)
	}
	if entry.Size > most {
		return Invalid.Errorf("the snapshot's %.200q is larger than %d bytes", entry.Name, most)
	}
	return nil
}

// entry takes the next entry, or returns io.EOF.
func (u *unpacker) entry() error {
	entry, err := u.archive.Next()
	if err != nil {
		return err
	}
	if entry.Name == aliasesEntry && u.aliases == nil {
		return u.readAliases(entry)
	}
	folder, base, _ := strings.Cut(entry.Name, "/")
	most := entry.Size
	switch ending := path.Ext(base); {
	case !segment.Owned(base), ending == segment.LogFile, ending == segment.TempFile:
		return Invalid.Errorf("the snapshot's %.200q is not a file of a backup", entry.Name)
	case ending == segment.ManifestFile:
		most = maxManifestBytes
	}
	if err := checkEntry(entry, most); err != nil {
		return err
	}
	name, wanted := u.wanted[folder]
	if !wanted {
		return nil
	}
	u.files[name]++
	if err := AtMost("a collection's folder in the snapshot", u.files[name], maxIndexFiles); err != nil {
		return err
	}
	if u.folders[name] == "" {
		u.folders[name] = filepath.Join(u.scratch, strconv.Itoa(len(u.folders)))
		if err := iopath.MakeDir(u.folders[name]); err != nil {
			return err
		}
	}
	file, err := iopath.OS(u.folders[name]).Create(base)
	if errors.Is(err, os.ErrExist) {
		return Invalid.Errorf("the snapshot has %.200q twice", entry.Name)
	} else if err != nil {
		return err
	}
	if _, err := io.Copy(file, u.archive); err != nil {
		_ = file.Close() // it is thrown away
		return fmt.Errorf("%.200s: %w", entry.Name, err)
	}
	return errors.Join(file.Sync(), file.Close())
}

func (u *unpacker) readAliases(entry *tar.Header) error {
	text, err := u.small(entry, maxAliasesBytes)
	if err != nil {
		return err
	}
	u.aliases, err = decodeAliases(text)
	if err != nil {
		return Invalid.Errorf("the snapshot's %s is damaged: %.200v", aliasesEntry, err)
	}
	return nil
}
