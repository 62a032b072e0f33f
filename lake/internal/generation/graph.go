package generation

import (
	"context"
	"io"

	"github.com/apache/iceberg-go/puffin"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/graph"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segment"
)

// GraphFeature is what a release must know to search a generation whose shards are graphs.
const GraphFeature segment.Kind = "graph"

const (
	linksBlob   puffin.BlobType = "segivf-graph-links-v2"
	vectorsBlob puffin.BlobType = "segivf-graph-vectors-v2"
)

// Graph is the rest of a shard whose own blob has the links of a graph.
type Graph struct {
	// Sums is the checksum of that blob's sums.
	Sums segment.ID `json:"sums"`
	// Vectors have the shard's rows, one run after another. Later generations go on using them.
	Vectors []Vectors `json:"vectors"`
}

// Vectors is a blob with some rows of a graph.
type Vectors struct {
	Blob
	Rows int64      `json:"rows"`
	Sums segment.ID `json:"sums"`
}

// Blobs returns all the blobs that a shard lies in.
func (s Shard) Blobs() []Blob {
	blobs := []Blob{s.Blob}
	if s.Graph != nil {
		for _, v := range s.Graph.Vectors {
			blobs = append(blobs, v.Blob)
		}
	}
	return blobs
}

// Bytes returns the size of its blobs.
func (s Shard) Bytes() (n int64) {
	for _, blob := range s.Blobs() {
		n += blob.Length
	}
	return n
}

// PutGraph stores what a builder has made, as a shard that also has some old blobs of vectors.
func (s Store) PutGraph(ctx context.Context, origin Origin, b *graph.Builder, kept []Vectors) (Shard, error) {
	put := func(kind puffin.BlobType, write func(io.Writer) (segment.ID, error)) (Vectors, error) {
		var sums segment.ID
		blobs, err := s.put(ctx, "shard-", origin, content{kind, func(w io.Writer) (err error) {
			sums, err = write(w)
			return err
		}})
		if err != nil {
			return Vectors{}, err
		}
		return Vectors{blobs[0], int64(b.NewRows()), sums}, nil
	}
	vectors, err := put(vectorsBlob, b.WriteVectors)
	if err != nil {
		return Shard{}, err
	}
	links, err := put(linksBlob, b.WriteLinks)
	all := append(kept[:len(kept):len(kept)], vectors)
	return Shard{Blob: links.Blob, Rows: int64(b.Rows()), Graph: &Graph{links.Sums, all}}, err
}

// GraphBlobs returns a graph shard's blobs as a builder reads them, past the cache.
func (s Store) GraphBlobs(ctx context.Context, shard Shard) (links graph.Blob, vectors []graph.Blob) {
	describe := func(v Vectors) graph.Blob {
		file := s.Files.Reader(ctx, s.URI(v.File), v.Offset+v.Length)
		return graph.Blob{Path: s.URI(v.File), Offset: v.Offset, Size: v.Length, Rows: int(v.Rows), Sums: v.Sums,
			Reader: io.NewSectionReader(file, v.Offset, v.Length)}
	}
	for _, v := range shard.Graph.Vectors {
		vectors = append(vectors, describe(v))
	}
	return describe(Vectors{shard.Blob, shard.Rows, shard.Graph.Sums}), vectors
}

// OpenGraph returns a graph shard, which is read by range as it is used. The caller closes it.
func (s Shards) OpenGraph(ctx context.Context, c *codec.Codec, shard Shard) (*graph.Shard, error) {
	links, vectors := s.store.GraphBlobs(ctx, shard)
	blobs := append([]graph.Blob{links}, vectors...)
	for i, blob := range shard.Blobs() {
		object, err := s.object(blob)
		if err != nil {
			return nil, err
		}
		blobs[i].File = s.cache.Open(object)
	}
	opened, err := graph.Open(ctx, c, blobs[0], blobs[1:])
	if err != nil {
		if damage := s.store.Check(ctx, shard, false); storage.Lost(damage) {
			err = damage
		}
	}
	return opened, err
}
