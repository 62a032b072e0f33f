package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/segivf/segivf/lake/internal/storage"
)

const evolved = `{"format-version": 3, "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "location": "/t",
	"last-sequence-number": 9, "last-updated-ms": 1, "last-column-id": 3, "next-row-id": 1000, "current-schema-id": 0,
	"schemas": [{"type": "struct", "schema-id": 0, "fields": [
		{"id": 1, "name": "id", "required": false, "type": "long"},
		{"id": 2, "name": "name", "required": false, "type": "string"},
		{"id": 3, "name": "lang", "required": false, "type": "string"}]}],
	"default-spec-id": 1, "last-partition-id": 1000, "partition-specs": [{"spec-id": 0, "fields": []},
		{"spec-id": 1, "fields": [{"source-id": 3, "field-id": 1000, "name": "lang", "transform": "identity"}]}],
	"default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}], "current-snapshot-id": 1,
	"snapshots": [{"snapshot-id": 1, "sequence-number": 9, "timestamp-ms": 1, "manifest-list": %q,
		"first-row-id": 0, "added-rows": 0, "summary": {"operation": "append"}}]}`

func keyBounds(n int) map[int][]byte {
	return map[int][]byte{1: binary.LittleEndian.AppendUint64(nil, uint64(n-5)), 2: {byte('a' + n)}}
}

// randomFile returns the n-th file of a kind: data, positions, keys or vector.
func randomFile(t *testing.T, r *rand.Rand, spec iceberg.PartitionSpec, kind string, n int) iceberg.DataFile {
	data := func(n int) string { return fmt.Sprintf("data-%d-%02d", spec.ID(), n) }
	content, format := map[string]iceberg.ManifestEntryContent{"positions": iceberg.EntryContentPosDeletes,
		"vector": iceberg.EntryContentPosDeletes, "keys": iceberg.EntryContentEqDeletes}[kind], iceberg.ParquetFile
	if kind == "vector" {
		format = iceberg.PuffinFile
	}
	partition := map[int]any{}
	if spec.ID() == 1 {
		partition[1000] = []any{"de", "en", nil}[n%3]
	}
	b, err := iceberg.NewDataFileBuilder(spec, content, fmt.Sprintf("%s-%d-%02d", kind, spec.ID(), n), format,
		partition, nil, nil, 10, 100)
	check(t, err)
	least, greatest := map[int][]byte{}, map[int][]byte{}
	from, span := r.IntN(12), r.IntN(6)
	switch kind {
	case "vector":
		b.ReferencedDataFile(data(n)).ContentOffset(4).ContentSizeInBytes(20)
	case "positions":
		if r.IntN(4) > 0 {
			least[deletedPath.FieldID], greatest[deletedPath.FieldID] = []byte(data(n)), []byte(data(n+span/2))
		}
	case "keys":
		b.EqualityFieldIDs([][]int{{1}, {2}, {1, 2}}[r.IntN(3)])
		fallthrough
	default:
		if r.IntN(4) > 0 {
			b.NullValueCounts(map[int]int64{1: r.Int64N(2), 2: r.Int64N(2)})
			least, greatest = keyBounds(from), keyBounds(from+span)
		}
	}
	return b.LowerBoundValues(least).UpperBoundValues(greatest).Build()
}

// randomTable writes the manifests of a table that has every kind of delete, under two partition specs.
func randomTable(t *testing.T, r *rand.Rand) *state {
	folder := t.TempDir()
	loaded, err := parseState("m", fmt.Appendf(nil, evolved, filepath.Join(folder, "list")))
	check(t, err)
	var manifests []iceberg.ManifestFile
	for spec := range 2 {
		for i, kind := range []string{"data", "positions", "keys", "vector"} {
			content := iceberg.ManifestContentDeletes
			if kind == "data" {
				content = iceberg.ManifestContentData
			}
			var out bytes.Buffer
			w, err := iceberg.NewManifestWriter(3, &out, *loaded.specs[spec], loaded.CurrentSchema(), 1,
				iceberg.WithManifestWriterContent(content))
			check(t, err)
			for n := range 12 - 3*i {
				sequence, write := 1+r.Int64N(4), w.Existing
				if r.IntN(8) == 0 {
					write = w.Delete
				}
				file := randomFile(t, r, *loaded.specs[spec], kind, n)
				e := iceberg.NewManifestEntry(iceberg.EntryStatusEXISTING, new(int64(1)), &sequence, &sequence, file)
				check(t, write(e))
			}
			check(t, w.Close())
			path := filepath.Join(folder, fmt.Sprint(kind, spec))
			check(t, os.WriteFile(path, out.Bytes(), 0o600))
			manifest, err := w.ToManifestFile(path, int64(out.Len()), iceberg.WithManifestFileContent(content))
			check(t, err)
			manifests = append(manifests, manifest)
		}
	}
	var list bytes.Buffer
	check(t, iceberg.WriteManifestList(3, &list, 1, nil, new(int64(9)), 0, manifests))
	check(t, os.WriteFile(loaded.Snapshots[0].ManifestList, list.Bytes(), 0o600))
	return loaded
}

func sortedPaths(lists ...[]iceberg.DataFile) (paths []string) {
	for _, f := range slices.Concat(lists...) {
		paths = append(paths, f.FilePath())
	}
	slices.Sort(paths)
	return paths
}

func TestDeletesAreMatchedAsIcebergGoMatchesThem(t *testing.T) {
	kinds := map[string]bool{}
	for seed := range uint64(20) {
		loaded := randomTable(t, rand.New(rand.NewPCG(seed, 0)))
		entries, err := readEntries(t.Context(), storage.New(nil), &loaded.Snapshots[0])
		check(t, err)
		tasks, err := matchDeletes(loaded, entries)
		check(t, err)
		got, want := map[string][]string{}, map[string][]string{}
		for _, task := range tasks {
			paths := sortedPaths(task.DeleteFiles, task.EqualityDeleteFiles, task.DeletionVectorFiles)
			got[task.File.FilePath()] = paths
		}

		metadata, err := icetable.ParseMetadataBytes(loaded.text)
		check(t, err)
		local := func(context.Context) (iceio.IO, error) { return iceio.LocalFS{}, nil }
		planned, err := icetable.New([]string{"db", "t"}, metadata, "m", local, nil).Scan().PlanFiles(t.Context())
		check(t, err)
		for _, task := range planned {
			paths := sortedPaths(task.DeleteFiles, task.EqualityDeleteFiles, task.DeletionVectorFiles)
			want[task.File.FilePath()] = paths
			for _, path := range paths {
				kinds[strings.Split(path, "-")[0]] = true
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
	}
	if len(kinds) != 3 {
		t.Errorf("only these kinds of delete applied: %v", kinds)
	}
}

// altered is a file as an unusual writer lists it.
type altered struct {
	iceberg.DataFile
	format    iceberg.FileFormat
	partition any
}

func (f altered) FileFormat() iceberg.FileFormat { return f.format }
func (f altered) Partition() map[int]any         { return map[int]any{1000: f.partition} }

func entryOf(f iceberg.DataFile, sequence *int64) iceberg.ManifestEntry {
	return iceberg.NewManifestEntry(iceberg.EntryStatusEXISTING, new(int64(1)), sequence, sequence, f)
}

// plainFile returns a file of the spec 1 whose keys are all n.
func plainFile(t *testing.T, loaded *state, content iceberg.ManifestEntryContent, n int) iceberg.DataFile {
	b, err := iceberg.NewDataFileBuilder(*loaded.specs[1], content, fmt.Sprint(content, n), iceberg.ParquetFile,
		map[int]any{1000: "en"}, nil, nil, 10, 100)
	check(t, err)
	if content == iceberg.EntryContentEqDeletes {
		b.EqualityFieldIDs([]int{1})
	}
	return b.NullValueCounts(map[int]int64{1: 0}).LowerBoundValues(keyBounds(n)).UpperBoundValues(keyBounds(n)).Build()
}

func TestAnUnusualWritersDeletesStillApply(t *testing.T) {
	loaded, err := parseState("m", fmt.Appendf(nil, evolved, "list"))
	check(t, err)
	data := plainFile(t, loaded, iceberg.EntryContentData, 0)
	keys := plainFile(t, loaded, iceberg.EntryContentEqDeletes, 0)
	id := uuid.UUID{15: 7}
	for _, p := range [][2]any{{iceberg.Date(7), int32(7)}, {iceberg.Timestamp(7), int64(7)},
		{iceberg.TimestampNano(7), int64(7)}, {id, id[:]}, {float32(0.1), float64(float32(0.1))}} {
		tasks, err := matchDeletes(loaded, []iceberg.ManifestEntry{
			entryOf(altered{data, "parquet", p[0]}, new(int64(1))),
			entryOf(altered{keys, "parquet", p[1]}, new(int64(2))),
		})
		check(t, err)
		check(t, requireParquet(tasks[0].File))
		if len(tasks[0].EqualityDeleteFiles) != 1 {
			t.Errorf("a partition value written as %T and as %T", p[0], p[1])
		}
	}

	r := rand.New(rand.NewPCG(1, 0))
	target, vector := randomFile(t, r, *loaded.specs[0], "data", 0), randomFile(t, r, *loaded.specs[0], "vector", 0)
	tasks, err := matchDeletes(loaded,
		[]iceberg.ManifestEntry{entryOf(target, new(int64(1))), entryOf(altered{vector, "puffin", nil}, nil)})
	if err != nil || len(tasks[0].DeletionVectorFiles) != 1 {
		t.Errorf("a vector with no sequence number: %v, %v", tasks, err)
	}
	_, err = matchDeletes(loaded, []iceberg.ManifestEntry{entryOf(data, new(int64(1))), entryOf(keys, nil)})
	if !strings.Contains(fmt.Sprint(err), "no sequence number") {
		t.Errorf("equality deletes with no sequence number: %v", err)
	}
}

func TestMatchingAllocatesByTheFileAndNotByThePair(t *testing.T) {
	loaded, err := parseState("m", fmt.Appendf(nil, evolved, "list"))
	check(t, err)
	const files = 200
	var entries []iceberg.ManifestEntry
	for n := range files {
		entries = append(entries, entryOf(plainFile(t, loaded, iceberg.EntryContentData, n), new(int64(1))),
			entryOf(plainFile(t, loaded, iceberg.EntryContentEqDeletes, n), new(int64(2))))
	}
	allocations := testing.AllocsPerRun(1, func() {
		_, err := matchDeletes(loaded, entries)
		check(t, err)
	})
	if allocations >= files*files {
		t.Errorf("%v allocations for %d pairs", allocations, files*files)
	}
}

func TestMetadataOfEachVersion(t *testing.T) {
	const schema = `{"type": "struct", "fields": [{"id": 1, "name": "day", "required": false, "type": "date"}]}`
	s, err := parseState("m", []byte(`{"format-version": 1, "current-snapshot-id": -1, "schema": `+schema+`,
		"partition-spec": [{"name": "a", "source-id": 1, "transform": "day"},
			{"name": "b", "source-id": 1, "transform": "bucket[4]"}]}`))
	check(t, err)
	if s.Current != nil || s.CurrentSchema().NumFields() != 1 || s.PartitionSpecByID(0).Field(1).FieldID != 1001 {
		t.Errorf("version 1 without lists: %+v", s)
	}
	s, err = parseState("m", []byte(`{"format-version": 1, "schemas": [`+schema+`],
		"schema": {"type": "struct", "schema-id": 1, "fields": []}}`))
	check(t, err)
	if s.CurrentSchema().ID != 1 {
		t.Errorf("version 1 without current-schema-id: %v", s.CurrentSchema())
	}
	for text, want := range map[string]string{
		`{"format-version": 4, "schemas": 7}`: "format version 4",
		`{}`:                                  "format version 0",
		`{"format-version": 2, "schemas": [null]}`:                                  "schema is missing",
		`{"format-version": 1, "current-snapshot-id": 5, "schema": ` + schema + `}`: "snapshot, 5, is missing",
		`{"format-version": 1, "view-uuid": "v", "schemas": [` + schema + `]}`:      "a view",
		`{"format-version": 2`: "m: unexpected end",
	} {
		if _, err := parseState("m", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
