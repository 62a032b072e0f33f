package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/segivf/segivf/lake/internal/storage"
)

// readEntries returns a snapshot's live data files and delete files.
func readEntries(ctx context.Context, files *storage.Client, s *snapshot) ([]iceberg.ManifestEntry, error) {
	var list []iceberg.ManifestFile
	if s.ManifestList != "" {
		data, err := files.ReadAll(ctx, s.ManifestList)
		if err != nil {
			return nil, err
		}
		list, err = iceberg.ReadManifestList(bytes.NewReader(data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.ManifestList, err)
		}
	} else {
		for _, path := range s.Manifests {
			list = append(list, iceberg.NewManifestFile(1, path, 0, 0, s.ID).Build())
		}
	}
	entries := make([][]iceberg.ManifestEntry, len(list))
	err := storage.Each(ctx, list, func(i int, manifest iceberg.ManifestFile) error {
		data, err := files.ReadAll(ctx, manifest.FilePath())
		if err != nil {
			return err
		}
		entries[i], err = iceberg.ReadManifest(manifest, bytes.NewReader(data), true)
		if err != nil {
			return fmt.Errorf("%s: %w", manifest.FilePath(), err)
		}
		return nil
	})
	return slices.Concat(entries...), err
}

// scanTask is a data file, and the delete files that apply to it.
type scanTask struct {
	File                                                  iceberg.DataFile
	DeleteFiles, EqualityDeleteFiles, DeletionVectorFiles []iceberg.DataFile
	Sequence                                              int64
}

// A deleteScope is the data files that a delete file can apply to: one path, one
// partition or, with neither, the whole table.
type deleteScope struct{ path, partition string }

// statistics are a file's, by field id. iceberg-go copies them whenever it is
// asked, which costs too much for each pair of a data file and a delete file.
type statistics struct {
	least, greatest map[int][]byte
	nulls           map[int]int64
}

func statisticsOf(f iceberg.DataFile) statistics {
	return statistics{f.LowerBoundValues(), f.UpperBoundValues(), f.NullValueCounts()}
}

// deleteFile has what decides which data files a delete file applies to.
type deleteFile struct {
	iceberg.DataFile
	statistics
	sequence int64
	// keys are the fields that an equality delete file compares, less any that have been dropped.
	keys []iceberg.NestedField
}

// groupDeletes returns the delete files among entries.
func groupDeletes(loaded *state, entries []iceberg.ManifestEntry) (map[deleteScope][]*deleteFile, error) {
	groups := map[deleteScope][]*deleteFile{}
	for _, e := range entries {
		f := e.DataFile()
		spec := loaded.PartitionSpecByID(int(f.SpecID()))
		if spec == nil {
			return nil, fmt.Errorf("%s has the partition spec %d, which the table lacks", f.FilePath(), f.SpecID())
		}
		if f.ContentType() == iceberg.EntryContentData {
			continue
		}
		d := &deleteFile{DataFile: f, statistics: statisticsOf(f), sequence: e.SequenceNum()}
		byPosition := f.ContentType() == iceberg.EntryContentPosDeletes
		if d.sequence < 0 { // Its writer left it out, against the spec.
			if !byPosition {
				return nil, fmt.Errorf("the equality delete file %s has no sequence number", f.FilePath())
			}
			d.sequence = math.MaxInt64 // The paths that it names are enough.
		}
		for _, id := range f.EqualityFieldIDs() {
			if field, ok := loaded.CurrentSchema().FindFieldByID(id); ok {
				d.keys = append(d.keys, field)
			}
		}
		var scope deleteScope
		if byPosition {
			scope.path = d.onlyTarget()
		}
		if scope.path == "" && (byPosition || !spec.IsUnpartitioned()) {
			scope.partition = partitionKey(loaded, f)
		}
		groups[scope] = append(groups[scope], d)
	}
	return groups, nil
}

// matchDeletes follows the section on scan planning in Iceberg's spec.
func matchDeletes(loaded *state, entries []iceberg.ManifestEntry) ([]scanTask, error) {
	deletes, err := groupDeletes(loaded, entries)
	if err != nil {
		return nil, err
	}
	var tasks []scanTask
	for _, e := range entries {
		data := e.DataFile()
		if data.ContentType() != iceberg.EntryContentData {
			continue
		}
		task := scanTask{File: data, Sequence: e.SequenceNum()}
		err := task.choose(slices.Concat(deletes[deleteScope{path: data.FilePath()}],
			deletes[deleteScope{partition: partitionKey(loaded, data)}], deletes[deleteScope{}]))
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// choose takes those of the delete files in its scopes that apply.
func (t *scanTask) choose(near []*deleteFile) error {
	if len(near) == 0 {
		return nil
	}
	path, data := t.File.FilePath(), statisticsOf(t.File)
	for _, d := range near {
		switch {
		case d.ContentType() == iceberg.EntryContentEqDeletes:
			if d.sequence > t.Sequence && d.mayShareKeys(data) {
				t.EqualityDeleteFiles = append(t.EqualityDeleteFiles, d.DataFile)
			}
		case d.sequence < t.Sequence:
		case hasFormat(d, iceberg.PuffinFile):
			if d.onlyTarget() != path || t.DeletionVectorFiles != nil {
				return fmt.Errorf("a deletion vector in %s is not the only one of one data file", d.FilePath())
			}
			t.DeletionVectorFiles = []iceberg.DataFile{d.DataFile}
		case d.mayName(path):
			t.DeleteFiles = append(t.DeleteFiles, d.DataFile)
		}
	}
	if t.DeletionVectorFiles != nil {
		t.DeleteFiles = nil // A vector has the positions of all of them.
	}
	return nil
}

// hasFormat ignores case: the spec writes a format's name in lower case, and most writers in upper.
func hasFormat(f iceberg.DataFile, format iceberg.FileFormat) bool {
	return strings.EqualFold(string(f.FileFormat()), string(format))
}

// partitionKey is the same for the files of one partition, whatever types their manifests give its values.
func partitionKey(loaded *state, f iceberg.DataFile) string {
	key, values := fmt.Sprint(f.SpecID()), f.Partition()
	for _, field := range loaded.PartitionSpecByID(int(f.SpecID())).Fields() {
		v := values[field.FieldID]
		switch stored := v.(type) { // Some writers leave out Avro's logical types.
		case iceberg.Date:
			v = int64(stored)
		case iceberg.Timestamp:
			v = int64(stored)
		case iceberg.TimestampNano:
			v = int64(stored)
		case uuid.UUID:
			v = stored[:]
		}
		if plain, ok := value(v); ok {
			v = plain
		}
		key += fmt.Sprintf(",%#v", v)
	}
	return key
}

// onlyTarget returns the data file of a position delete file that has just one, and otherwise "".
func (d *deleteFile) onlyTarget() string {
	if path := d.ReferencedDataFile(); path != nil && *path != "" {
		return *path
	}
	if least := d.least[deletedPath.FieldID]; bytes.Equal(least, d.greatest[deletedPath.FieldID]) {
		return string(least)
	}
	return ""
}

// mayName reports whether the bounds of a position delete file allow for a path.
func (d *deleteFile) mayName(path string) bool {
	least, greatest := d.least[deletedPath.FieldID], d.greatest[deletedPath.FieldID]
	return string(least) <= path && (len(greatest) == 0 || path <= string(greatest))
}

// mayShareKeys reports whether a data file's statistics allow for a row that an equality delete file names.
func (d *deleteFile) mayShareKeys(data statistics) bool {
	for _, key := range d.keys {
		// A null equals a null here, and bounds leave them out.
		if d.mayHaveNull(key.ID) && data.mayHaveNull(key.ID) {
			continue
		}
		if boundLess(key.Type, d.greatest[key.ID], data.least[key.ID]) ||
			boundLess(key.Type, data.greatest[key.ID], d.least[key.ID]) {
			return false
		}
	}
	return true
}

func (s statistics) mayHaveNull(field int) bool {
	nulls, counted := s.nulls[field]
	return nulls != 0 || !counted
}

// boundLess reports whether two bounds are known, and the first is less.
func boundLess(kind iceberg.Type, a, b []byte) bool {
	switch kind.(type) {
	case iceberg.StringType, iceberg.BinaryType:
		return a != nil && b != nil && bytes.Compare(a, b) < 0
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.DateType, iceberg.TimestampTzType:
		x, hasX := integerBound(a)
		y, hasY := integerBound(b)
		return hasX && hasY && x < y
	}
	return false
}
