package hudi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/storage"
)

// placeLogs finds which base files each log applies to. From table version 8 a
// compaction takes in the logs that completed before it began. Until then, a
// log was named after the base file that it followed.
func (v *view) placeLogs(ctx context.Context, files *storage.Client) error {
	var groups []*group
	for _, g := range v.groups {
		if g.logs != nil {
			groups = append(groups, g)
		}
	}
	archive := sync.OnceValues(func() (map[string]string, error) { return v.archivedCompletions(ctx, files) })
	return parallel.For(ctx, storage.Requests, len(groups), 1, func(_, i, _ int) (err error) {
		g := groups[i]
		var committed []file
		for _, log := range g.logs {
			log.until = log.named
			switch c := v.find(log.instant); {
			case log.instant == "":
				if log.instant, err = writerOf(ctx, files, storage.Join(v.root, log.path), log.size); err != nil {
					return err
				}
				if log.instant == "" || !v.undescribed(log.instant) {
					continue
				}
			case v.config.oldLayout():
			case c != nil:
				log.until = cmp.Or(c.completed, log.until)
			case slices.ContainsFunc(g.bases, func(base file) bool { return base.instant > log.instant }):
				completions, err := archive()
				if err != nil {
					return err
				}
				log.until = cmp.Or(completions[log.instant], log.until)
			}
			committed = append(committed, log)
		}
		g.logs = committed
		return nil
	})
}

// writerOf returns the instant of a log file's first block. It returns "" if
// the file is still being written, has gone, or only marks a rollback.
func writerOf(ctx context.Context, files *storage.Client, uri string, size int64) (string, error) {
	const commandBlock, instantKey, longestInstant = 0, 0, 32
	var block struct {
		Magic                  [6]byte
		Size                   int64
		Version, Kind, Entries uint32
	}
	r := bufio.NewReader(files.Reader(ctx, uri, size))
	err := binary.Read(r, binary.BigEndian, &block)
	if err == nil && string(block.Magic[:]) != "#HUDI#" {
		return "", fmt.Errorf("log file %s is damaged: it doesn't begin with a block", uri)
	}
	for ; err == nil && block.Kind != commandBlock && block.Entries > 0; block.Entries-- {
		var entry struct{ Key, Size uint32 }
		if err = binary.Read(r, binary.BigEndian, &entry); err != nil {
			break
		}
		if entry.Key != instantKey || entry.Size > longestInstant {
			_, err = io.CopyN(io.Discard, r, int64(entry.Size))
			continue
		}
		instant := make([]byte, entry.Size)
		if _, err = io.ReadFull(r, instant); err == nil {
			return string(instant), nil
		}
	}
	if err == io.EOF || err == io.ErrUnexpectedEOF || errors.Is(err, fs.ErrNotExist) { //nolint:errorlint // wrapped, it is a broken read
		return "", nil
	}
	return "", err
}

// archivedCompletions returns when each instant of the archived timeline completed.
func (v *view) archivedCompletions(ctx context.Context, files *storage.Client) (map[string]string, error) {
	folder := storage.Join(v.root, v.config.timelineFolder(), cmp.Or(v.config["hoodie.timeline.history.path"], "history"))
	version, err := files.ReadAll(ctx, storage.Join(folder, "_version_"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	uri := storage.Join(folder, "manifest_"+strings.TrimSpace(string(version)))
	data, err := files.ReadAll(ctx, uri)
	if err != nil {
		return nil, err
	}
	var manifest struct {
		Files []struct {
			FileName string
			FileLen  int64
		}
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", uri, err)
	}
	completions := map[string]string{}
	for _, entry := range manifest.Files {
		f, err := datafile.Open(ctx, files, storage.Join(folder, entry.FileName), entry.FileLen)
		if err != nil {
			return nil, err
		}
		each := func(name string, visit func(row uint32, text string)) error {
			return f.Values(ctx, datafile.Column{Name: name, Paths: [][]string{{name}}}, nil, func(row uint32, value any) error {
				text, _ := value.(string)
				visit(row, text)
				return nil
			})
		}
		instants := map[uint32]string{}
		if err := errors.Join(
			each("instantTime", func(row uint32, text string) { instants[row] = text }),
			each("completionTime", func(row uint32, text string) { completions[instants[row]] = text }),
		); err != nil {
			return nil, err
		}
	}
	return completions, nil
}
