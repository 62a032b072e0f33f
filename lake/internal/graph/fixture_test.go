package graph

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// fixture is a stored graph, in files that are read through a cache.
type fixture struct {
	testing.TB
	codec   *codec.Codec
	cache   *iopath.Cache
	links   Blob
	vectors []Blob
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t testing.TB, spec codec.Spec, sample [][]float32) *fixture {
	raw, err := codec.New(spec, nil)
	must(t, err)
	c, err := raw.WithCentre(sample[:min(len(sample), codec.CentreRows)])
	must(t, err)
	cache, err := iopath.OpenCache(iopath.CacheConfig{Size: math.MaxInt64, NoFill: true})
	must(t, err)
	t.Cleanup(cache.Close)
	return &fixture{TB: t, codec: c, cache: cache}
}

func (f *fixture) encode(vectors [][]float32) [][]byte {
	var scratch codec.Scratch
	c, rows := f.codec, make([][]byte, len(vectors))
	for i, v := range vectors {
		rows[i] = make([]byte, c.RecordSize+c.CodeSize)
		must(f, c.Encode(&scratch, v, rows[i][:c.RecordSize], rows[i][c.RecordSize:]))
	}
	return rows
}

// blob stores some bytes in a new file.
func (f *fixture) blob(data []byte, rows int, sums segment.ID) Blob {
	path, size := filepath.Join(f.TempDir(), "blob"), int64(len(data))
	must(f, os.WriteFile(path, data, 0o600))
	file := f.cache.Open(iopath.Remote{Store: iopath.LocalStore(), Name: path, URL: path, Size: size})
	return Blob{Path: path, Size: size, Rows: rows, Sums: sums, Reader: file, File: file}
}

// store writes what a builder has made, after the first so many blobs of vectors.
func (f *fixture) store(b *Builder, keep int) {
	put := func(rows int, write func(io.Writer) (segment.ID, error)) Blob {
		var data bytes.Buffer
		sums, err := write(&data)
		must(f, err)
		return f.blob(data.Bytes(), rows, sums)
	}
	f.links, f.vectors = put(b.Rows(), b.WriteLinks), append(f.vectors[:keep], put(b.NewRows(), b.WriteVectors))
}

// insert adds rows to the stored graph, and keeps its first so many blobs of vectors.
func (f *fixture) insert(vectors [][]float32, keep int) {
	b := NewBuilder(f.codec, len(vectors))
	if f.vectors != nil {
		must(f, b.Load(f.links, f.vectors, keep))
	}
	must(f, b.Add(f.Context(), f.encode(vectors)))
	must(f, b.Link(f.Context()))
	f.store(b, keep)
}

func (f *fixture) open() *Shard {
	s, err := Open(f.Context(), f.codec, f.links, f.vectors)
	must(f, err)
	f.Cleanup(s.Close)
	return s
}
