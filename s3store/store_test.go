package s3store_test

import (
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/s3store"
	"github.com/segivf/segivf/test/s3test"
)

func serve(t *testing.T, answer http.HandlerFunc) (endpoint string) {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	s3test.Setenv(t, server.URL)
	return server.URL
}

func TestListingsComeInPages(t *testing.T) {
	const objects = 2500
	store := s3test.Store(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("continuation-token"))
		size, err := strconv.Atoi(r.FormValue("max-keys"))
		if err != nil || size > 1000 {
			size = 1000
		}
		to := min(from+size, objects)
		fmt.Fprintf(w, "<ListBucketResult><IsTruncated>%t</IsTruncated>", to < objects)
		fmt.Fprintf(w, "<NextContinuationToken>%d</NextContinuationToken>", to)
		for i := from; i < to; i++ {
			fmt.Fprintf(w, "<Contents><Key>%s%04d</Key><Size>%d</Size></Contents>", r.FormValue("prefix"), i, i)
		}
		fmt.Fprint(w, "</ListBucketResult>")
	}))
	for limit, want := range map[int]struct{ objects, pages int }{0: {objects, 3}, 8: {8, 1}, 1200: {1200, 2}} {
		before := store.Traffic().Lists
		got, err := store.Entries(t.Context(), "bucket/folder", limit)
		pages := int(store.Traffic().Lists - before)
		if err != nil || len(got) != want.objects || pages != want.pages {
			t.Fatalf("a limit of %d gave %d objects in %d pages: %v", limit, len(got), pages, err)
		}
		if last := got[len(got)-1]; last.Name != fmt.Sprintf("%04d", len(got)-1) || last.Size != int64(len(got)-1) {
			t.Errorf("the last is %+v", last)
		}
	}
}

func TestErrorsAreOneLineWithNoSecret(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, text string
		meaning    error
	}{
		{403, "SignatureDoesNotMatch", "refuses the credentials", fs.ErrPermission},
		{400, "ExpiredToken", "refuses the credentials", fs.ErrPermission},
		{404, "NoSuchBucket", "the bucket does not exist", nil},
		{404, "NoSuchKey", "does not exist", fs.ErrNotExist},
		{412, "PreconditionFailed", "already exists", fs.ErrExist},
		{501, "NotImplemented", "does not support", errors.ErrUnsupported},
		{301, "PermanentRedirect", "AWS_REGION=eu-north-1", nil},
		{500, "InternalError", "500 InternalError", nil},
	} {
		store := s3test.Store(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			const format = "<Error><Code>%s</Code><Message>about\n%s</Message></Error>"
			http.Error(w, fmt.Sprintf(format, c.code, s3test.Secret), c.status)
		}))
		err := store.PutNew(t.Context(), "bucket/x", strings.NewReader("x"))
		text := fmt.Sprint(err)
		if !strings.Contains(text, c.text) || strings.Contains(text, "\n") || strings.Contains(text, s3test.Secret) {
			t.Errorf("%s: %v", c.code, err)
		}
		if c.meaning != nil && !errors.Is(err, c.meaning) || c.meaning == nil && errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s has the wrong meaning: %v", c.code, err)
		}
	}
}

func TestSettingsThatHoldASecretAreNotRepeated(t *testing.T) {
	endpoint := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	_, err := s3store.New(t.Context(), s3store.Config{Endpoint: strings.Replace(endpoint, "//", "//user:hunter2@", 1)})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("an endpoint with a password: %v", err)
	}
	if runtime.GOOS == "windows" {
		return
	}
	config := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(config, []byte("[default]\ncredential_process = echo hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_CONFIG_FILE", config)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	store, err := s3store.New(t.Context(), s3store.Config{})
	if err == nil {
		_, err = store.Size(t.Context(), "bucket/x")
	}
	if text := fmt.Sprint(err); !strings.HasPrefix(text, "found no working AWS") || strings.Contains(text, "hunter2") {
		t.Errorf("a broken credential process: %v", err)
	}
}

func TestOnlyTheRangeThatWasAskedForIsRead(t *testing.T) {
	const object = "0123456789"
	store := s3test.Store(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "careless":
			r.Header.Del("Range")
		case "cut": // after the last byte, and before the end of the chunks
			w.Header().Set("Content-Range", "bytes 2-4/10")
			w.WriteHeader(http.StatusPartialContent)
			fmt.Fprint(w, object[2:5])
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(object))
	}))
	for _, c := range []struct {
		name      string
		offset, n int64
		want      string
	}{
		{"sound", 2, 3, "234"}, {"sound", 8, 5, "89"}, {"sound", 10, 5, ""}, {"sound", 7, iopath.ToEnd, "789"},
		{"cut", 2, 3, "234"}, {"careless", 0, 3, "012"},
		{"careless", 2, 3, "the store did not send the range that was asked for"},
	} {
		var got []byte
		body, err := store.Read(t.Context(), "bucket/"+c.name, c.offset, c.n)
		if err == nil {
			got, err = io.ReadAll(body)
			err = errors.Join(err, body.Close())
		}
		if err != nil {
			got = append(got, err.Error()...)
		}
		if string(got) != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestListedKeysAreDecodedIfTheStoreHasEncodedThem(t *testing.T) {
	store := s3test.Store(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		prefix, encoding := r.FormValue("prefix"), ""
		if prefix != "plain/" {
			prefix, encoding = url.QueryEscape(prefix), r.FormValue("encoding-type")
		}
		const format = "<ListBucketResult><EncodingType>%s</EncodingType>" +
			"<Contents><Key>%sa+b%%2B%%01</Key></Contents>" +
			"<CommonPrefixes><Prefix>%[2]sk%%3D1/</Prefix></CommonPrefixes></ListBucketResult>"
		fmt.Fprintf(w, format, encoding, prefix)
	}))
	for folder, want := range map[string][2]string{"é +": {"a b+\x01", "k=1/"}, "plain": {"a+b%2B%01", "k%3D1/"}} {
		got, err := store.Entries(t.Context(), "bucket/"+folder, 0)
		if len(got) != 2 || got[0].Name != want[0] || got[1].Name != want[1] {
			t.Errorf("%s has %+v, %v", folder, got, err)
		}
	}
}

func TestEveryPutHasAChecksum(t *testing.T) {
	var checked atomic.Int64
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if r.Method != http.MethodPut {
			fmt.Fprint(w, "<Result><UploadId>1</UploadId></Result>")
			return
		}
		sum := md5.Sum(body)
		if err == nil && r.Header.Get("Content-Md5") == base64.StdEncoding.EncodeToString(sum[:]) {
			checked.Add(int64(len(body)))
		}
	})
	store, err := s3store.New(t.Context(), s3store.Config{PartSize: 4})
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range []string{"whole", "in four parts"} {
		err := store.Put(t.Context(), "bucket/x", strings.NewReader(object))
		if n := checked.Swap(0); err != nil || n != int64(len(object)) {
			t.Errorf("%d bytes of %q came with their sum: %v", n, object, err)
		}
	}
}

func TestRemovingWhatHasGoneIsNoError(t *testing.T) {
	if err := s3test.Store(t, serve(t, http.NotFound)).Remove(t.Context(), "bucket/x"); err != nil {
		t.Error(err)
	}
}
