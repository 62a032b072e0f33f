package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheConsoleNeedsNoKeyAndHasAPolicy(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{APIKey: "secret"})
	get := func(path, etag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), request("GET "+path, nil)
		r.Header.Set("If-None-Match", etag)
		f.ServeHTTP(w, r)
		return w
	}
	for path, kind := range map[string]string{"/dashboard": "text/html", "/dashboard/main.js": "text/javascript"} {
		w := get(path, "")
		h := w.Header()
		strict := strings.HasPrefix(h.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
		if w.Code != http.StatusOK || !strings.HasPrefix(h.Get("Content-Type"), kind) || !strict {
			t.Errorf("%s: %d %v", path, w.Code, h)
		}
		if again := get(path, h.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s again: %d", path, again.Code)
		}
	}
	if w := get("/dashboard/", ""); w.Header().Get("Location") != "../dashboard" {
		t.Error(w.Code, w.Header())
	}
	for _, path := range []string{"/dashboard/absent.js", "/dashboard/..%2Fconsole.go"} {
		if w := get(path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}
