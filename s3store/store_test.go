package s3store_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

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
