package generation

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/puffin"
	"github.com/cespare/xxhash/v2"
)

// The blob types. docs/formats/lake.md describes them.
const (
	shardBlob         puffin.BlobType = "segivf-shard-v2"
	routingBlob       puffin.BlobType = "segivf-routing-v2"
	routingBlobV1     puffin.BlobType = "segivf-routing-v1"
	centroidsBlob     puffin.BlobType = "segivf-centroids-v1"
	fileCentroidsBlob puffin.BlobType = "segivf-file-centroids-v1"
	zonesBlob         puffin.BlobType = "segivf-zones-v1"
)

const (
	magic            = "PFA1"
	checksumProperty = "xxh64"
	// A footer has no checksum, so this tells a blob type that is new from one that is damaged.
	typeChecksumProperty = "type-xxh64"
)

// Origin is what a Puffin footer says its blobs were computed from.
type Origin struct {
	Field    int32 `json:"field"`
	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
}

// Blob is a byte range of a Puffin file in the index's folder.
type Blob struct {
	File     string `json:"file"`
	Offset   int64  `json:"offset"`
	Length   int64  `json:"length"`
	Checksum string `json:"xxh64"`
}

// checksum gives a hash the form that footers record.
func checksum(hash uint64) string { return strconv.FormatUint(hash, 16) }

type content struct {
	kind  puffin.BlobType
	write func(io.Writer) error
}

func fromBytes(kind puffin.BlobType, data []byte) content {
	return content{kind, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// TempFile returns a new temporary file, and the function that closes and removes it.
func TempFile() (file *os.File, remove func(), err error) {
	file, err = os.CreateTemp("", "segivf-lake-*")
	if err != nil {
		return nil, nil, err
	}
	// Where an open file can be removed, a killed builder leaves none behind.
	named := os.Remove(file.Name()) != nil
	return file, func() {
		_ = file.Close() // nothing in it is wanted
		if named {
			_ = os.Remove(file.Name())
		}
	}, nil
}

// put stores a Puffin file under a name that was never used before. Blobs pass
// through a temporary file, where iceberg-go's writer would hold each in memory.
func (s Store) put(ctx context.Context, prefix string, origin Origin, contents ...content) ([]Blob, error) {
	staged, remove, err := TempFile()
	if err != nil {
		return nil, err
	}
	defer remove()

	name := prefix + strings.ToLower(rand.Text()) + suffix
	w := bufio.NewWriterSize(staged, 1<<20)
	_, _ = w.WriteString(magic) // Flush reports the writer's errors.
	footer := puffin.Footer{Properties: map[string]string{"created-by": "segivf-lake"}}
	blobs := make([]Blob, len(contents))
	offset := int64(len(magic))
	for i, c := range contents {
		hash := xxhash.New()
		if err := errors.Join(c.write(io.MultiWriter(w, hash)), w.Flush()); err != nil {
			return nil, err
		}
		end, err := staged.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		blobs[i] = Blob{name, offset, end - offset, checksum(hash.Sum64())}
		footer.Blobs = append(footer.Blobs, puffin.BlobMetadata{
			Type: c.kind, Fields: []int32{origin.Field}, SnapshotID: origin.Snapshot, SequenceNumber: origin.Sequence,
			Offset: offset, Length: end - offset, Properties: map[string]string{
				checksumProperty: blobs[i].Checksum, typeChecksumProperty: checksum(xxhash.Sum64String(string(c.kind))),
			}})
		offset = end
	}
	payload, err := json.Marshal(footer)
	if err != nil {
		return nil, err
	}
	const flags = 0 // not compressed
	tail := binary.LittleEndian.AppendUint32(append([]byte(magic), payload...), uint32(len(payload)))
	tail = append(binary.LittleEndian.AppendUint32(tail, flags), magic...)
	if _, err := staged.Write(tail); err != nil {
		return nil, err
	}
	return blobs, s.Files.Put(ctx, s.URI(name), io.NewSectionReader(staged, 0, offset+int64(len(tail))))
}

// blobsOf returns the blobs of a whole Puffin file, once their checksums hold.
func blobsOf(file []byte) (map[puffin.BlobType][]byte, error) {
	r, err := puffin.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	blobs := map[puffin.BlobType][]byte{}
	for _, b := range r.Blobs() {
		if b.Offset < 0 || b.Length < 0 || b.Length > int64(len(file))-b.Offset {
			return nil, fmt.Errorf("blob %q lies outside the file", b.Type)
		}
		sum, summed := b.Properties[typeChecksumProperty]
		needsSum := summed || !strings.HasSuffix(string(b.Type), "-v1")
		if needsSum && sum != checksum(xxhash.Sum64String(string(b.Type))) {
			return nil, fmt.Errorf("the blob type %q fails its checksum", b.Type)
		}
		blobs[b.Type] = file[b.Offset:][:b.Length]
		if checksum(xxhash.Sum64(blobs[b.Type])) != b.Properties[checksumProperty] {
			return nil, fmt.Errorf("blob %q fails its checksum", b.Type)
		}
	}
	return blobs, nil
}
