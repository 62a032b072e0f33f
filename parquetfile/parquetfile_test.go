package parquetfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

func write[T any](t *testing.T, rows []T, options ...parquet.WriterOption) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := parquet.Write(&b, rows, options...); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func open(t *testing.T, data []byte) (*File, Scan) {
	t.Helper()
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return f, Scan{Source: bytes.NewReader(data)}
}

func marshal(t *testing.T, v any) []byte {
	t.Helper()
	b, err := thrift.Marshal(new(thrift.CompactProtocol), v)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func withFooter(pages, footer []byte) []byte {
	return slices.Concat(pages, footer, le.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
}

// editFooter returns a file's pages, and its footer for the caller to change.
func editFooter(t *testing.T, data []byte) ([]byte, *format.FileMetaData) {
	f, _ := open(t, data)
	return data[:len(data)-8-int(le.Uint32(data[len(data)-8:]))], f.parquet.Metadata()
}

type part struct {
	Name string  `parquet:"name,dict"`
	Tags []int32 `parquet:"tags,list"`
}

type record struct {
	Flag   bool             `parquet:"flag"`
	Note   *string          `parquet:"note"`
	Vector []float32        `parquet:"vector,list"`
	Parts  []part           `parquet:"parts,list"`
	Counts map[string]int64 `parquet:"counts"`
	Bare   []int64          `parquet:"bare"`
}

// recordAt returns a row, and the values of its columns.
func recordAt(i int) (record, []any) {
	r := record{Flag: i%3 == 0, Vector: []float32{float32(i), 1}, Counts: map[string]int64{}}
	var note any
	parts, counts, bare := []any{}, map[string]any{}, []any{}
	if i%5 > 0 {
		r.Note, note = new(fmt.Sprint(i)), fmt.Sprint(i)
	}
	for j := range i % 4 {
		name := fmt.Sprint("n", j)
		r.Parts = append(r.Parts, part{name, slices.Repeat([]int32{int32(i)}, j)})
		parts = append(parts, map[string]any{"name": name, "tags": slices.Repeat([]any{int64(i)}, j)})
		r.Counts[name], counts[name] = int64(i), int64(i)
		r.Bare, bare = append(r.Bare, int64(j)), append(bare, int64(j))
	}
	return r, []any{r.Flag, note, []any{float32(i), float32(1)}, parts, counts, bare}
}

func TestChosenRowsOfNestedColumns(t *testing.T) {
	const seed, count = 1, 12000
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	records := make([]record, count)
	for i := range records {
		records[i], _ = recordAt(i)
	}
	for _, version := range []int{1, 2} {
		f, scan := open(t, write(t, records,
			parquet.DataPageVersion(version), parquet.PageBufferSize(700), parquet.MaxRowsPerRowGroup(5000)))
		for _, n := range []int{3, 300, count} {
			scan.Rows = roaring.BitmapOf(0, 4999, count-1)
			for range n {
				scan.Rows.Add(random.Uint32N(count))
			}
			for i, c := range f.Root.Children {
				values := f.Values(c, scan, (*Column).Decode)
				for row := range roaring.Values(scan.Rows) {
					_, want := recordAt(int(row))
					if got, err := values.Read(int64(row)); err != nil || !reflect.DeepEqual(got, want[i]) {
						t.Fatalf("pages v%d: row %d of %s is %#v, not %#v: %v", version, row, c.Name, got, want[i], err)
					}
				}
				values.Close()
			}
			lists := f.Lists(f.Root.Child("vector"), scan)
			for row := range roaring.Values(scan.Rows) {
				want, _ := binary.Append(nil, le, records[row].Vector)
				if got, err := lists.Read(int64(row)); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("pages v%d: the vector of row %d is %v: %v", version, row, got, err)
				}
			}
			lists.Close()
		}
	}
}

func TestPageHeaderLongerThanOneRead(t *testing.T) {
	type text struct{ Text string }
	long := strings.Repeat("x", 1<<20)
	f, scan := open(t, write(t, []text{{long}}, parquet.DataPageStatistics(true), parquet.Compression(&parquet.Zstd)))
	if got, err := f.Values(f.Root.Children[0], scan, (*Column).Decode).Read(0); err != nil || got != long {
		t.Fatal(err)
	}
}

func TestTwoBytesAreAFloatOnlyIfTheFileSaysSo(t *testing.T) {
	type pair struct{ Half, Plain [2]byte }
	pages, footer := editFooter(t, write(t, []pair{{[2]byte{0, 0x3e}, [2]byte{'N', 'Z'}}}))
	footer.Schema[1].LogicalType.Value = new(format.Float16Type)
	f, scan := open(t, withFooter(pages, marshal(t, footer)))
	got, err := f.Values(f.Root, scan, (*Column).Decode).Read(0)
	if want := (map[string]any{"Half": float32(1.5), "Plain": []byte("NZ")}); !reflect.DeepEqual(got, want) {
		t.Fatal(got, err)
	}
}

// readAll reads a file's first column, both whole and in part.
func readAll(data []byte) error {
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	for _, rows := range []*roaring.Bitmap{nil, roaring.BitmapOf(0)} {
		if err == nil {
			_, err = f.Lists(f.Root.Children[0], Scan{Source: bytes.NewReader(data), Rows: rows}).Read(0)
		}
	}
	return err
}

func TestClaimsOfGigabytesAllocateNothing(t *testing.T) {
	const huge = math.MaxInt32 - 1000
	type row struct{ V []float32 }
	rows := make([]row, 10)
	for i := range 10000 {
		rows[i%10].V = append(rows[i%10].V, float32(math.Sqrt(float64(i))))
	}
	clean := write(t, rows, parquet.DataPageVersion(1), parquet.Compression(&parquet.Snappy),
		parquet.PageBufferSize(1e6))
	if err := readAll(clean); err != nil {
		t.Fatal(err)
	}
	damages := map[string]func(*format.PageHeader, *format.ColumnChunk){
		"stored":   func(h *format.PageHeader, _ *format.ColumnChunk) { h.CompressedPageSize = huge },
		"unpacked": func(h *format.PageHeader, _ *format.ColumnChunk) { h.UncompressedPageSize = huge },
		"values":   func(h *format.PageHeader, _ *format.ColumnChunk) { h.DataPageHeader.V.NumValues = huge },
		"dictionary": func(h *format.PageHeader, _ *format.ColumnChunk) {
			h.Type, h.DictionaryPageHeader.Valid, h.DictionaryPageHeader.V.NumValues = format.DictionaryPage, true, huge
		},
		"stored, and the footer agrees": func(h *format.PageHeader, c *format.ColumnChunk) {
			h.CompressedPageSize, c.MetaData.TotalCompressedSize = huge, math.MaxInt32
		},
		"unpacked, and the footer agrees": func(h *format.PageHeader, c *format.ColumnChunk) {
			h.UncompressedPageSize, c.MetaData.TotalUncompressedSize = huge, huge
		},
		"values, and the footer agrees": func(h *format.PageHeader, c *format.ColumnChunk) {
			h.DataPageHeader.V.NumValues, c.MetaData.NumValues = huge, huge
		},
		"offset index": func(_ *format.PageHeader, c *format.ColumnChunk) { c.OffsetIndexLength = huge },
	}
	files := map[string][]byte{
		// Field 2 is a list of 2^31 - 1 structs.
		"footer's list":   withFooter([]byte("PAR1"), []byte("\x29\xfc\xff\xff\xff\xff\x07\x00")),
		"footer's length": []byte("PAR1....\xff\xff\xff\x7fPAR1"),
	}
	for name, damage := range damages {
		pages, footer := editFooter(t, clean)
		var h format.PageHeader
		r := new(thrift.CompactProtocol).NewReaderFromBytes(pages[4:])
		if err := thrift.NewDecoder(r).Decode(&h); err != nil {
			t.Fatal(err)
		}
		chunk := &footer.RowGroups[0].Columns[0]
		damage(&h, chunk)
		header := marshal(t, &h)
		chunk.MetaData.TotalCompressedSize += int64(len(header) - r.BytesRead())
		files[name] = withFooter(slices.Concat(pages[:4], header, pages[4+r.BytesRead():]), marshal(t, footer))
	}
	for name, data := range files {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := readAll(data)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || errors.Is(err, io.EOF) || used > 16<<20 {
			t.Errorf("%s: allocated %d bytes, and gave the error %v", name, used, err)
		}
	}
}

func TestRowGroupThatClaimsOtherRowsThanItsPagesHave(t *testing.T) {
	type row struct{ N int64 }
	for _, claimed := range []int64{2, 4} {
		pages, footer := editFooter(t, write(t, make([]row, 3)))
		footer.NumRows, footer.RowGroups[0].NumRows = claimed, claimed
		err := readAll(withFooter(pages, marshal(t, footer)))
		if err == nil || !strings.Contains(err.Error(), "its pages have 3") {
			t.Errorf("claiming %d rows: %v", claimed, err)
		}
	}
}

func TestPageWithoutValues(t *testing.T) {
	type row struct{ V []float32 }
	pages, footer := editFooter(t, write(t, []row{{[]float32{1}}}))
	h := format.PageHeader{Type: format.DataPageV2}
	h.DataPageHeaderV2.Valid = true
	empty := marshal(t, &h)
	footer.RowGroups[0].Columns[0].MetaData.TotalCompressedSize += int64(len(empty))
	if err := readAll(withFooter(slices.Concat(pages[:4], empty, pages[4:]), marshal(t, footer))); err != nil {
		t.Fatal(err)
	}
}
