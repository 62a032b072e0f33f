package lake

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
)

// fake is a table format over real Parquet files, whose history a test can
// bend further than any engine would. test/interop/lake has the real formats.
type fake struct {
	*testing.T
	random   *rand.Rand
	folder   string
	history  table.History
	files    map[string][]table.File // by snapshot
	rows     map[string][]fakeRow    // by path
	pointers []table.Pointer
	nextID   int64
}

type fakeRow struct {
	ID     int64     `parquet:"id"`
	Vector []float32 `parquet:"v,list,optional"`
}

// storedRow adds the columns that follow from a row's id.
type storedRow struct {
	ID     int64     `parquet:"id"`
	Vector []float32 `parquet:"v,list,optional"`
	Body   *string   `parquet:"body,optional"`
	Group  int64     `parquet:"group"`
}

const fakeGroups = 7

const fakeDim = 20

func newFake(t *testing.T, seed uint64) (*fake, *Table) {
	t.Log("seed", seed)
	f := &fake{T: t, random: rand.New(rand.NewPCG(seed, 0)), folder: t.TempDir(),
		history: table.History{Retained: map[string]table.Snapshot{}},
		files:   map[string][]table.File{}, rows: map[string][]fakeRow{}}
	return f, &Table{f, f.Info(), t.TempDir(), generation.Cache{Dir: t.TempDir(), Limit: DefaultCacheBytes}}
}

func (f *fake) vector() []float32 {
	v := make([]float32, fakeDim)
	for i := range v {
		v[i] = float32(f.random.NormFloat64() + 0.5)
	}
	return v
}

// bodyOf returns a few words, of which some are common and one may be an identifier, or else null.
func bodyOf(id int64) *string {
	if id%11 == 0 {
		return nil
	}
	random, words := rand.New(rand.NewPCG(uint64(id), 0)), strings.Fields(
		"connection reset peer timeout disks full the running quickly errors network lake table shard")
	body := fmt.Sprint("ERR_", id)
	for range 1 + random.IntN(9) {
		body += " " + words[random.IntN(1+random.IntN(len(words)))]
	}
	return &body
}

// file writes n new rows, a few of them null.
func (f *fake) file(n int) table.File {
	rows := make([]fakeRow, n)
	for i := range rows {
		f.nextID++
		if f.nextID%40 != 0 {
			rows[i].Vector = f.vector()
		}
		rows[i].ID = f.nextID
	}
	return f.fileOf(rows...)
}

func (f *fake) fileOf(rows ...fakeRow) table.File {
	path := filepath.Join(f.folder, fmt.Sprint(f.random.Uint64(), ".parquet"))
	stored := make([]storedRow, len(rows))
	for i, row := range rows {
		stored[i] = storedRow{row.ID, row.Vector, bodyOf(row.ID), row.ID % fakeGroups}
	}
	must(f.T, parquet.WriteFile(path, stored, parquet.PageBufferSize(4096)))
	info, err := os.Stat(path)
	must(f.T, err)
	f.rows[path] = rows
	return table.File{Path: path, Size: info.Size(), Rows: -1,
		Constants: map[string]any{"part": int64(len(f.rows) % 3)}}
}

func (f *fake) current() []table.File { return slices.Clone(f.files[f.history.Current]) }

func (f *fake) commit(files ...table.File) {
	id := strconv.Itoa(len(f.files) + 1)
	f.history.Retained[id] = table.Snapshot{ID: id, Parent: f.history.Current, Time: time.Unix(int64(len(f.files)), 0)}
	f.history.Current, f.files[id] = id, files
}

// live returns the vectors of a snapshot's rows that pass keep, by id.
func (f *fake) live(snapshot string, keep func(id, part int64) bool) map[string][]float32 {
	live := map[string][]float32{}
	for _, file := range f.files[snapshot] {
		for position, row := range f.rows[file.Path] {
			dead := file.Deletes != nil && file.Deletes.(deletes).Contains(uint32(position))
			if row.Vector != nil && !dead && (keep == nil || keep(row.ID, file.Constants["part"].(int64))) {
				live[fmt.Sprint(row.ID)] = row.Vector
			}
		}
	}
	return live
}

type deletes struct{ *roaring.Bitmap }

func (d deletes) Key() string                                        { return d.String() }
func (d deletes) Positions(context.Context) (*roaring.Bitmap, error) { return d.Clone(), nil }

func (f *fake) Info() table.Info {
	return table.Info{Name: "fake", ID: "fake", IDColumn: "id", Files: storage.New(nil)}
}

func (f *fake) Close() error { return nil }

func (f *fake) History(context.Context) (table.History, error) {
	return table.History{Current: f.history.Current, Retained: maps.Clone(f.history.Retained)}, nil
}

func (f *fake) Schema(context.Context, string) (table.Schema, error) {
	names := []string{"id", "v", "part", "body", "group"}
	return table.Schema{Names: names, Column: func(_ context.Context, name string) (table.Column, error) {
		c := table.Column{Column: datafile.Column{Name: name, Paths: [][]string{{name}}}, Key: name,
			Vector: name == "v"}
		if name == "body" {
			c.As.Kind = parquetfile.String
		}
		if !slices.Contains(names, name) {
			return c, table.NoColumn("fake", name, names)
		}
		return c, nil
	}}, nil
}

func (f *fake) Files(_ context.Context, snapshot string) ([]table.File, error) {
	return f.files[snapshot], nil
}

func (f *fake) Pointers(context.Context) ([]table.Pointer, error) {
	return slices.Clone(f.pointers), nil
}

func (f *fake) Publish(_ context.Context, p table.Pointer, replaces string) error {
	f.pointers = append(slices.DeleteFunc(f.pointers,
		func(old table.Pointer) bool { return old.Generation == replaces }), p)
	return nil
}

func (f *fake) Retract(_ context.Context, gone []table.Pointer) error {
	f.pointers = slices.DeleteFunc(f.pointers, func(p table.Pointer) bool { return slices.Contains(gone, p) })
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
