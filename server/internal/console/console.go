// Package console serves the page on which a person looks into the server. The page is only a client of the REST API,
// so its files hold no data and need no key.
package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets
var assets embed.FS

// policy lets the page run only its own files and reach only this server, and lets no string become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes are not left to package mime, which asks the system.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Mount adds the console's routes, at /dashboard.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /dashboard", serve)
	mux.HandleFunc("GET /dashboard/{file}", serve)
}

func serve(w http.ResponseWriter, r *http.Request) {
	header, name := w.Header(), cmp.Or(r.PathValue("file"), "index.html")
	// The page's links are relative, so that it works under any prefix. They need its address to end in /dashboard.
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); name == "index.html" && !strings.HasSuffix(asked, "/dashboard") {
		header.Set("Location", "../dashboard")
		w.WriteHeader(http.StatusFound)
		return
	}
	data, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
}
