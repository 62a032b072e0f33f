package iceberg

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/storage"
)

// The columns of a position delete file, with the field ids that the spec reserves.
var (
	deletedPath = datafile.Column{Name: "file_path", FieldID: 2147483546, Paths: [][]string{{"file_path"}},
		As: scalars["string"]}
	deletedPosition = datafile.Column{Name: "pos", FieldID: 2147483545, Paths: [][]string{{"pos"}}}
)

// deleteFiles reads each delete file of a snapshot once, however many data files it applies to.
type deleteFiles struct {
	files *storage.Client
	table *state
	read  sync.Map
}

func once[T any](d *deleteFiles, f iceberg.DataFile, read func() (T, error)) (T, error) {
	first, _ := d.read.LoadOrStore(f.FilePath(), sync.OnceValues(read))
	return first.(func() (T, error))()
}

func (d *deleteFiles) open(ctx context.Context, f iceberg.DataFile) (*datafile.File, error) {
	if err := requireParquet(f); err != nil {
		return nil, err
	}
	return datafile.Open(ctx, d.files, f.FilePath(), f.FileSizeBytes())
}

// positions reads a position delete file, by data file.
func (d *deleteFiles) positions(ctx context.Context, f iceberg.DataFile) (map[string]*roaring.Bitmap, error) {
	file, err := d.open(ctx, f)
	if err != nil {
		return nil, err
	}
	byPath := map[string]*roaring.Bitmap{}
	var targets []*roaring.Bitmap
	err = file.Values(ctx, deletedPath, nil, func(row uint32, v any) error {
		path, ok := v.(string)
		if !ok {
			return fmt.Errorf("row %d names no data file", row)
		}
		if byPath[path] == nil {
			byPath[path] = roaring.New()
		}
		targets = append(targets, byPath[path])
		return nil
	})
	if err != nil {
		return nil, err
	}
	return byPath, file.Values(ctx, deletedPosition, nil, func(row uint32, v any) error {
		position, ok := v.(int64)
		if !ok || position < 0 || position > math.MaxUint32 {
			return fmt.Errorf("row %d deletes the position %v", row, v)
		}
		targets[row].Add(uint32(position))
		return nil
	})
}

// vector reads a deletion vector.
func (d *deleteFiles) vector(ctx context.Context, f iceberg.DataFile, into *roaring.Bitmap) error {
	if f.ContentOffset() == nil || f.ContentSizeInBytes() == nil {
		return fmt.Errorf("the manifest doesn't say where in %s the deletion vector lies", f.FilePath())
	}
	var blob bytes.Buffer
	if err := d.files.Copy(ctx, &blob, f.FilePath(), *f.ContentOffset(), *f.ContentSizeInBytes()); err != nil {
		return err
	}
	positions, err := dv.DeserializeDV(blob.Bytes(), f.Count())
	if err != nil {
		return fmt.Errorf("deletion vector in %s: %w", f.FilePath(), err)
	}
	for position := range positions.Positions() {
		if position <= math.MaxUint32 {
			into.Add(uint32(position))
		}
	}
	return nil
}

// keys returns, for each row of a file, a string that is equal where all the
// given fields are. Nulls are equal, as equality deletes require.
func (d *deleteFiles) keys(
	ctx context.Context, f iceberg.DataFile, fields []int, constants map[string]any,
) ([]string, error) {
	file, err := d.open(ctx, f)
	if err != nil {
		return nil, err
	}
	keys := make([]string, file.Rows())
	for _, id := range fields {
		c, err := columnByID(d.table, id)
		if err != nil {
			return nil, fmt.Errorf("equality deletes for %s: %w", f.FilePath(), err)
		}
		if v, ok := constants[c.Key]; ok {
			c.Default = v
		}
		err = file.Values(ctx, c.Column, nil, func(row uint32, v any) error {
			keys[row] += fmt.Sprintf("%#v,", v)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (d *deleteFiles) keySet(ctx context.Context, f iceberg.DataFile) (map[string]bool, error) {
	keys, err := d.keys(ctx, f, f.EqualityFieldIDs(), nil)
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set, err
}

// fileDeletes implements table.Deletes for the data file of a planned task.
type fileDeletes struct {
	*deleteFiles
	task      scanTask
	constants map[string]any
}

func (d *fileDeletes) Key() string {
	var names []string
	for _, f := range slices.Concat(d.task.DeleteFiles, d.task.EqualityDeleteFiles, d.task.DeletionVectorFiles) {
		name := f.FilePath()
		if offset := f.ContentOffset(); offset != nil {
			name += fmt.Sprint("\x00", *offset)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	sum := sha256.Sum256([]byte(strings.Join(names, "\x00")))
	return hex.EncodeToString(sum[:16])
}

func (d *fileDeletes) Positions(ctx context.Context) (*roaring.Bitmap, error) {
	deleted := roaring.New()
	for _, f := range d.task.DeletionVectorFiles {
		if err := d.vector(ctx, f, deleted); err != nil {
			return nil, err
		}
	}
	for _, f := range d.task.DeleteFiles {
		byPath, err := once(d.deleteFiles, f, func() (map[string]*roaring.Bitmap, error) { return d.positions(ctx, f) })
		if err != nil {
			return nil, err
		}
		if positions := byPath[d.task.File.FilePath()]; positions != nil {
			deleted.Or(positions)
		}
	}
	rowKeys := map[string][]string{} // by the fields compared
	for _, f := range d.task.EqualityDeleteFiles {
		set, err := once(d.deleteFiles, f, func() (map[string]bool, error) { return d.keySet(ctx, f) })
		if err != nil {
			return nil, err
		}
		fields := fmt.Sprint(f.EqualityFieldIDs())
		if rowKeys[fields] == nil {
			rowKeys[fields], err = d.keys(ctx, d.task.File, f.EqualityFieldIDs(), d.constants)
			if err != nil {
				return nil, err
			}
		}
		for row, key := range rowKeys[fields] {
			if set[key] {
				deleted.Add(uint32(row))
			}
		}
	}
	return deleted, nil
}
