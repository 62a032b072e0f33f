package iceberg

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/segivf/segivf/lake/internal/storage"
)

// A metadata file's name gives its version, if it has one, and its compression.
var (
	versionInName = regexp.MustCompile(`^(?:(\d{1,9})-|v(\d{1,9})\.)`)
	gzipName      = regexp.MustCompile(`\.(gz\.metadata\.json|metadata\.json\.gz)$`)
	zstdName      = regexp.MustCompile(`\.(zstd\.metadata\.json|metadata\.json\.zstd)$`)
)

func readMetadata(ctx context.Context, files *storage.Client, uri string) ([]byte, error) {
	data, err := files.ReadAll(ctx, uri)
	if err != nil {
		return nil, err
	}
	var r io.Reader = bytes.NewReader(data)
	switch {
	case gzipName.MatchString(uri):
		r, err = gzip.NewReader(r)
	case zstdName.MatchString(uri):
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // It then has no goroutine to close.
	}
	if err == nil {
		data, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", uri, err)
	}
	return data, nil
}

func writeMetadata(ctx context.Context, files *storage.Client, uri string, text []byte) error {
	switch {
	case gzipName.MatchString(uri):
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(text)
		if err := errors.Join(err, w.Close()); err != nil {
			return err
		}
		text = packed.Bytes()
	case zstdName.MatchString(uri):
		text = zstd.EncodeTo(nil, text)
	}
	return files.Put(ctx, uri, bytes.NewReader(text))
}

// writeNextMetadata stores the file that follows base, and returns its URI once
// it has been read back and found to differ only as it should.
func writeNextMetadata(
	ctx context.Context, files *storage.Client, base *state, set map[string]string, remove []string,
) (string, error) {
	uri, err := nextMetadataFile(base)
	if err != nil {
		return "", err
	}
	text, err := withProperties(base, set, remove)
	if err != nil {
		return "", err
	}
	if err := writeMetadata(ctx, files, uri, text); err != nil {
		return "", err
	}
	stored, err := readMetadata(ctx, files, uri)
	if err == nil {
		err = onlyPropertiesDiffer(base.text, stored, set, remove)
	}
	if err != nil {
		return "", errors.Join(fmt.Errorf("nothing was committed: %s: %w", uri, err), files.Remove(ctx, uri))
	}
	return uri, nil
}

// nextMetadataFile names the file that follows base, as the table's properties ask.
func nextMetadataFile(base *state) (string, error) {
	version := -1
	if m := versionInName.FindStringSubmatch(path.Base(base.file)); m != nil {
		version, _ = strconv.Atoi(m[1] + m[2]) // At most nine digits.
	}
	codec := strings.ToLower(base.Properties.Get("write.metadata.compression-codec", "none"))
	suffix, known := map[string]string{"none": "", "gzip": ".gz", "zstd": ".zstd"}[codec]
	if !known {
		return "", fmt.Errorf("the table's metadata is to be compressed with %q, which is not supported", codec)
	}
	folder := base.Properties.Get("write.metadata.path", storage.Join(base.Location, "metadata"))
	return storage.Join(folder, fmt.Sprintf("%05d-%s%s.metadata.json", version+1, uuid.New(), suffix)), nil
}

// The keys that a commit changes: the properties, and the two that record every commit.
const (
	propertiesKey = "properties"
	updatedKey    = "last-updated-ms"
	logKey        = "metadata-log"
)

// withProperties returns base's text with properties changed. Other values are copied unread.
func withProperties(base *state, set map[string]string, remove []string) ([]byte, error) {
	var (
		values map[string]json.RawMessage
		old    struct {
			Properties map[string]json.RawMessage `json:"properties"`
			Log        []any                      `json:"metadata-log"`
		}
	)
	if err := errors.Join(json.Unmarshal(base.text, &values), decodeExactly(base.text, &old)); err != nil {
		return nil, err
	}
	next, properties := map[string]any{}, map[string]any{}
	for key, value := range values {
		next[key] = value
	}
	for key, value := range old.Properties {
		properties[key] = value
	}
	change(properties, set, remove)
	log := append(old.Log, map[string]any{"metadata-file": base.file, "timestamp-ms": base.Updated})
	kept := base.Properties.GetInt("write.metadata.previous-versions-max", 100)

	next[propertiesKey] = properties
	next[logKey] = log[max(len(log)-max(kept, 1), 0):]
	// Readers refuse a time that runs backwards, as it would on a slow clock.
	next[updatedKey] = max(time.Now().UnixMilli(), base.Updated)
	return json.Marshal(next)
}

func change(properties map[string]any, set map[string]string, remove []string) {
	for key, value := range set {
		properties[key] = value
	}
	for _, key := range remove {
		delete(properties, key)
	}
}

// onlyPropertiesDiffer names a key of the metadata that has changed beyond set and remove.
func onlyPropertiesDiffer(before, after []byte, set map[string]string, remove []string) error {
	var want, got map[string]any
	if err := errors.Join(decodeExactly(before, &want), decodeExactly(after, &got)); err != nil {
		return err
	}
	properties, ok := want[propertiesKey].(map[string]any)
	if !ok {
		properties = map[string]any{}
	}
	change(properties, set, remove)
	want[propertiesKey], want[updatedKey], want[logKey] = properties, got[updatedKey], got[logKey]
	for _, side := range []map[string]any{want, got} {
		for key := range side {
			if !reflect.DeepEqual(want[key], got[key]) {
				return fmt.Errorf("the table's %q would change", key)
			}
		}
	}
	return nil
}
