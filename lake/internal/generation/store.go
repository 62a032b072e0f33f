package generation

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segment"
)

// Store is the folder of one index.
type Store struct {
	// Files doesn't travel with a plan: each process sets its own.
	Files  *storage.Client `json:"-"`
	Folder string          `json:"folder"`
	Cache  Cache           `json:"cache"`
}

const suffix = ".puffin"

// ownName also matches what a killed builder left half written.
var ownName = regexp.MustCompile(`^(shard|generation)-[a-z2-7]+\.puffin(\.[A-Z2-7]+\.tmp)?$`)

// Owns reports whether an index could have given a file this name.
func Owns(name string) bool { return ownName.MatchString(name) }

// URI locates one of the index's files.
func (s Store) URI(name string) string { return storage.Join(s.Folder, name) }

// PutShard stores what write produces as the one blob of a new Puffin file.
func (s Store) PutShard(ctx context.Context, origin Origin, write func(io.Writer) error) (Blob, error) {
	blobs, err := s.put(ctx, "shard-", origin, content{shardBlob, write})
	if err != nil {
		return Blob{}, err
	}
	return blobs[0], nil
}

// Copy writes a blob to w. If the blob turns out to be damaged, w has had bad bytes.
func (s Store) Copy(ctx context.Context, w io.Writer, blob Blob) error {
	hash := xxhash.New()
	if err := s.Files.Copy(ctx, io.MultiWriter(w, hash), s.URI(blob.File), blob.Offset, blob.Length); err != nil {
		if damage := s.Present(ctx, blob); storage.Lost(damage) {
			return damage
		}
		return err
	}
	if checksum(hash.Sum64()) != blob.Checksum {
		return errs.Corrupt(s.URI(blob.File), "the shard fails its checksum")
	}
	return nil
}

// Present checks, without reading it, that a blob's file is there and long enough.
func (s Store) Present(ctx context.Context, blob Blob) error {
	size, err := s.Files.Size(ctx, s.URI(blob.File))
	if err == nil && size < blob.Offset+blob.Length {
		return errs.Corrupt(s.URI(blob.File), "the file is cut short, at %d bytes", size)
	}
	return err
}

// Check looks for each of a shard's blobs. With verify, it also reads them.
func (s Store) Check(ctx context.Context, shard Shard, verify bool) (err error) {
	for _, blob := range shard.Blobs() {
		if verify {
			err = s.Copy(ctx, io.Discard, blob)
		} else {
			err = s.Present(ctx, blob)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Put stores a generation, and returns its file's name.
func (s Store) Put(ctx context.Context, origin Origin, g *Generation) (string, error) {
	routing := *g
	routing.Centroids, routing.Files, routing.Shards = nil, slices.Clone(g.Files), slices.Clone(g.Shards)
	zones := takeZones(routing.Shards)
	var balls []float32
	for i := range routing.Files {
		f := &routing.Files[i]
		if f.Ball == nil {
			f.Ball = &Ball{make([]float32, g.Spec.Dim), -1}
		}
		balls = append(append(balls, f.Ball.Radius), f.Ball.Centroid...)
		f.Rows, f.Constants, f.Ball = 0, nil, nil
	}
	text, err := json.Marshal(routing)
	if err != nil {
		return "", err
	}
	contents := []content{fromBytes(routingBlob, text), fromBytes(centroidsBlob, g.Centroids),
		{fileCentroidsBlob, func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, balls) }}}
	if zones != nil {
		contents = append(contents, fromBytes(zonesBlob, zones))
	}
	blobs, err := s.put(ctx, "generation-", origin, contents...)
	if err != nil {
		return "", err
	}
	return blobs[0].File, nil
}

// Get reads a generation.
func (s Store) Get(ctx context.Context, name string) (*Generation, error) {
	if !Owns(name) {
		return nil, errs.Corrupt(s.Folder, "a pointer names %q, which is no generation", name)
	}
	file, err := s.Files.ReadAll(ctx, s.URI(name))
	if err != nil {
		return nil, err
	}
	blobs, err := blobsOf(file)
	if err != nil {
		return nil, errs.Corrupt(s.URI(name), "%v", err)
	}
	var routing []byte
	for kind, blob := range blobs {
		if kind == routingBlob || kind == routingBlobV1 {
			routing = blob
		} else if strings.HasPrefix(string(kind), "segivf-routing-v") {
			return nil, fmt.Errorf("%s has the format %q, which takes a newer release", s.URI(name), kind)
		}
	}
	// The features come first, since one may give other keys a form that looks like damage.
	var head struct{ Features segment.Features }
	if err := json.Unmarshal(routing, &head); err != nil {
		return nil, errs.Corrupt(s.URI(name), "its routing blob: %v", err)
	}
	head.Features.Read = slices.DeleteFunc(head.Features.Read, isOwnFeature)
	if err := head.Features.Readable(s.URI(name)); err != nil {
		return nil, err
	}
	g, err := decode(routing, blobs[centroidsBlob], blobs[fileCentroidsBlob], blobs[zonesBlob])
	if err != nil {
		return nil, errs.Corrupt(s.URI(name), "%v", err)
	}
	return g, nil
}

// isOwnFeature reports whether a feature is one of the lake's, which the engine doesn't know.
func isOwnFeature(f segment.Kind) bool { return f == GraphFeature }

func decode(routing, centroids, fileCentroids, zones []byte) (*Generation, error) {
	g := &Generation{Routing: Routing{Centroids: centroids}}
	if err := json.Unmarshal(routing, g); err != nil {
		return nil, err
	}
	schema, err := g.Schema()
	if err != nil {
		return nil, err
	}
	if !g.IsText() && (centroids == nil || len(centroids)%schema.Columns[0].Codec.PointSize() != 0) {
		return nil, errors.New("the centroids don't match the dimension")
	}
	if err := giveZones(schema.Columns[0].Codec, g.Shards, zones); err != nil {
		return nil, err
	}
	stride := 1 + g.Spec.Dim
	balls := make([]float32, len(fileCentroids)/4)
	_, err = binary.Decode(fileCentroids, binary.LittleEndian, balls)
	if err != nil || len(balls) != stride*len(g.Files) {
		return nil, errors.New("the file centroids don't match the files")
	}
	rows, layers := map[string]int64{}, map[string]bool{}
	for _, s := range g.Shards {
		misplaced := slices.ContainsFunc(s.Blobs(), func(b Blob) bool {
			return !Owns(b.File) || b.Offset < 0 || b.Length <= 0
		})
		if misplaced || s.Rows < 0 || s.Rows > segment.MaxRows || g.Graphs != (s.Graph != nil) {
			return nil, fmt.Errorf("the entry of the shard %q is impossible", s.File)
		}
		rows[s.Home()] += s.Rows
		layers[s.Home()] = s.Layer != ""
	}
	for i, f := range g.Files {
		held := f.Held.Len()
		if layers[f.Shard] { // whose shards drop dead rows one by one
			held = f.LiveCount()
		}
		if held > 0 && int64(f.First)+held > rows[f.Shard] {
			return nil, fmt.Errorf("the rows of %s lie outside their shard", f.Path)
		}
		if ball := balls[i*stride:][:stride]; ball[0] >= 0 {
			g.Files[i].Ball = &Ball{ball[1:], ball[0]}
		}
	}
	return g, nil
}
