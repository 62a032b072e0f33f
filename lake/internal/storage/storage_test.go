package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

func TestBackendsAgree(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	server := httptest.NewServer(gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server())
	defer server.Close()

	for name, folder := range map[string]string{"path": t.TempDir(), "file": "file://" + filepath.ToSlash(t.TempDir()), "s3": "s3a://bucket/folder"} {
		t.Run(name, func(t *testing.T) {
			ctx, c := t.Context(), New(map[string]string{"s3.endpoint": server.URL, "s3.access-key-id": "key", "s3.secret-access-key": "secret"})
			uri := Join(folder, "lang=a%2Fb c", "é#1?")
			if _, err := c.ReadAll(ctx, uri); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), uri) {
				t.Errorf("reading a missing object: %v", err)
			}
			if objects, err := c.List(ctx, Join(folder, "missing")); len(objects) != 0 || err != nil {
				t.Errorf("a missing folder has %v, %v", objects, err)
			}
			if err := errors.Join(c.PutNew(ctx, uri, strings.NewReader("first")), c.Put(ctx, uri, strings.NewReader("0123456789"))); err != nil {
				t.Fatal(err)
			}
			if err := c.PutNew(ctx, uri, strings.NewReader("late")); !errors.Is(err, fs.ErrExist) {
				t.Errorf("a second PutNew: %v", err)
			}
			if objects, err := c.List(ctx, folder); err != nil || len(objects) != 1 || objects[0].URI != uri || objects[0].Size != 10 {
				t.Errorf("List = %v, %v", objects, err)
			}

			var copied bytes.Buffer
			part := make([]byte, 2)
			_, err := c.Reader(ctx, uri, 10).ReadAt(part, 8)
			if err := errors.Join(err, c.Copy(ctx, &copied, uri, 3, 4)); err != nil || copied.String() != "3456" || string(part) != "89" || c.BytesRead() != 6 {
				t.Errorf("ranges %q and %q, %d bytes, %v", &copied, part, c.BytesRead(), err)
			}
			if err := c.Copy(ctx, &copied, uri, 8, 4); err == nil {
				t.Error("a range past the end was read")
			}

			if err := errors.Join(c.Remove(ctx, uri), c.Remove(ctx, uri)); err != nil {
				t.Fatal(err)
			}
			if _, err := c.Size(ctx, uri); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a removed object: %v", err)
			}
		})
	}
}

func TestOtherSchemesAreRefused(t *testing.T) {
	if _, err := Canonical("gs://bucket/x"); err == nil || !strings.Contains(err.Error(), `"gs"`) {
		t.Error(err)
	}
}

func TestAListingFollowsLinks(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	if err := os.WriteFile(filepath.Join(elsewhere, "data"), []byte("123"), 0o600); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{
		"file": filepath.Join(elsewhere, "data"), "loop": root, "partition": elsewhere, "torn": filepath.Join(elsewhere, "gone"),
	} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Skip(err)
		}
	}
	objects, err := New(nil).List(t.Context(), root)
	if err != nil || len(objects) != 2 {
		t.Fatalf("got %v, %v", objects, err)
	}
	for i, name := range []string{"file", "partition/data"} {
		if objects[i].URI != Join(root, name) || objects[i].Size != 3 {
			t.Errorf("got %v, want %s", objects[i], name)
		}
	}
}
