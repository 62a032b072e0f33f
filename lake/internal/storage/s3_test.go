package storage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// serveS3 starts an S3 server, which a request reaches unless intercept answers
// it. It returns the properties that reach the server.
func serveS3(t *testing.T, intercept func(http.ResponseWriter, *http.Request, http.Handler) bool) map[string]string {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	s3 := gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r, s3) {
			s3.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return map[string]string{"s3.endpoint": server.URL, "s3.access-key-id": "key", "s3.secret-access-key": "secret"}
}

func TestAConflictIsTriedAgain(t *testing.T) {
	var conflicts atomic.Int64
	ctx, c := t.Context(), New(serveS3(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method != http.MethodPut || conflicts.Add(-1) < 0 {
			return false
		}
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
		return true
	}))
	conflicts.Store(4)
	if err := c.PutNew(ctx, "s3://bucket/x", strings.NewReader("first")); err != nil {
		t.Fatal(err)
	}
	conflicts.Store(1)
	if err := c.PutNew(ctx, "s3://bucket/x", strings.NewReader("late")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second PutNew: %v", err)
	}
	if data, err := c.ReadAll(ctx, "s3://bucket/x"); string(data) != "first" {
		t.Errorf("the object is %q, %v", data, err)
	}
}

func TestAStalledBodyIsAskedForAgain(t *testing.T) {
	var (
		stalls atomic.Int64
		c      *Client
		during atomic.Pointer[string]
	)
	properties := serveS3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) bool {
		if r.Method != http.MethodGet || stalls.Add(-1) < 0 {
			return false
		}
		whole := httptest.NewRecorder()
		s3.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		if next := during.Load(); next != nil {
			_ = c.Put(r.Context(), "s3://bucket/x", strings.NewReader(*next))
		}
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return true
	})
	properties["s3.request-timeout"] = "0.25"
	const text = "0123456789abcdefghijklmnopqrstuv"
	ctx := t.Context()
	c = New(properties)
	if err := c.Put(ctx, "s3://bucket/x", strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}

	stalls.Store(2)
	if data, err := c.ReadAll(ctx, "s3://bucket/x"); string(data) != text || err != nil {
		t.Errorf("the object is %q, %v", data, err)
	}
	stalls.Store(1)
	var part bytes.Buffer
	if err := c.Copy(ctx, &part, "s3://bucket/x", 10, 6); part.String() != "abcdef" || err != nil {
		t.Errorf("the range is %q, %v", &part, err)
	}
	stalls.Store(4) // the first answer, and three more
	if _, err := c.ReadAll(ctx, "s3://bucket/x"); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a server that always stalls gave %v", err)
	}
	stalls.Store(1)
	during.Store(new(strings.ToUpper(text)))
	if data, err := c.ReadAll(ctx, "s3://bucket/x"); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("halves of two objects gave %q, %v", data, err)
	}
	during.Store(nil)
	stalls.Store(1)
	if objects, err := c.List(ctx, "s3://bucket"); len(objects) != 1 || err != nil {
		t.Errorf("the listing is %v, %v", objects, err)
	}
}

func TestAddressingStyles(t *testing.T) {
	const pathStyle, virtual = "localhost/bucket/x", "bucket.localhost/x"
	for property, want := range map[string]string{
		"=":                                 pathStyle,
		"s3.force-virtual-addressing=True":  virtual,
		"s3.force-virtual-addressing=false": pathStyle,
		"s3.path-style-access=false":        virtual,
		"s3.path-style-access=true":         pathStyle,
	} {
		asked := make(chan string, 1)
		properties := serveS3(t, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			asked <- r.Host + r.URL.Path
			return true
		})
		// As a proxy, the server gets every request, and no name is looked up.
		properties["s3.proxy-uri"], properties["s3.endpoint"] = properties["s3.endpoint"], "http://localhost"
		key, value, _ := strings.Cut(property, "=")
		properties[key] = value
		if _, err := New(properties).Size(t.Context(), "s3://bucket/x"); err != nil {
			t.Fatal(err)
		}
		if got := <-asked; got != want {
			t.Errorf("%s: asked for %s", property, got)
		}
	}
}
