// Package allowlist opens the snapshots that clients name by URL, in the places that the server allows and no others.
package allowlist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

const (
	// fetchPatience is how long a place may send nothing.
	fetchPatience = time.Minute
	maxRedirects  = 5
)

// List says where snapshots may be restored from.
type List struct {
	urls    []*url.URL
	folders []string // absolute
}

// Parse takes folders, and HTTP or HTTPS URLs that stand for all that lies under them.
func Parse(places []string) (l List, err error) {
	for _, place := range places {
		if place != "" && !strings.Contains(place, "://") {
			folder, err := filepath.Abs(place)
			if err != nil {
				return l, err
			}
			l.folders = append(l.folders, folder)
			continue
		}
		u, err := url.Parse(place)
		if err != nil || !isWeb(u) || u.RawQuery != "" {
			const rule = "a folder, or an http or https URL with no password and no query"
			return l, fmt.Errorf("%w: a place to restore from must be %s", segivf.ErrInvalid, rule)
		}
		l.urls = append(l.urls, u)
	}
	return l, nil
}

// isWeb reports whether u is a URL whose path can have only one meaning, however its server decodes it.
func isWeb(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil &&
		!strings.Contains(u.Path, "..") && !strings.ContainsAny(u.Path, `\%`)
}

func sameServer(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

func (l List) allowURL(u *url.URL) error {
	under := func(place *url.URL) bool {
		return sameServer(u, place) && strings.HasPrefix(u.Path+"/", strings.TrimRight(place.Path, "/")+"/")
	}
	if !isWeb(u) || !slices.ContainsFunc(l.urls, under) {
		return forbiddenPlace(u.Scheme + "://" + u.Host + u.Path)
	}
	return nil
}

func forbiddenPlace(place string) error {
	const way = "upload the snapshot, or start the server with --restore-from for that place"
	return service.Forbidden.Errorf("Forbidden: this server may not restore from %.200q: %s", place, way)
}

// Locate checks that a snapshot may be taken from a URL. It touches nothing, so a refusal doesn't tell what is
// there. key goes to a server as its API key, unless it is empty.
func (l List) Locate(location, key string) (service.Source, error) {
	switch u, err := url.Parse(location); {
	case err != nil || !slices.Contains([]string{"http", "https", "file"}, u.Scheme):
		return nil, service.Invalid.Errorf("location must be a snapshot's name, or an http, https or file URL")
	case u.Scheme != "file":
		return func(ctx context.Context) (io.ReadCloser, error) { return l.fetch(ctx, u, key) }, l.allowURL(u)
	case u.Host != "" && u.Host != "localhost", u.Path == "":
		return nil, service.Invalid.Errorf("a file URL needs an absolute path, as in file:///backups/docs.snapshot")
	default:
		return l.locateFile(u.Path)
	}
}

func (l List) locateFile(path string) (service.Source, error) {
	if filepath.VolumeName(path[1:]) != "" { // as in file:///C:/backups
		path = path[1:]
	}
	for _, folder := range l.folders {
		if within, err := filepath.Rel(folder, filepath.FromSlash(path)); err == nil && filepath.IsLocal(within) {
			return func(context.Context) (io.ReadCloser, error) { return openWithin(folder, within, path) }, nil
		}
	}
	return nil, forbiddenPlace(path)
}

// openWithin opens a plain file of a folder, and follows no link out of that.
func openWithin(folder, name, asked string) (io.ReadCloser, error) {
	root, err := os.OpenRoot(folder)
	var info fs.FileInfo
	if err == nil {
		defer root.Close() //nolint:errcheck // only read
		info, err = root.Stat(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, service.Invalid.Errorf("the snapshot file %.200q does not exist", asked)
	case err != nil || !info.Mode().IsRegular():
		return nil, service.Forbidden.Errorf("Forbidden: %.200q is not a plain file within its folder", asked)
	}
	return root.Open(name)
}

// fetch starts a download. A redirect must lead to an allowed place too, and the key stays with the first server.
func (l List) fetch(ctx context.Context, from *url.URL, key string) (io.ReadCloser, error) {
	client := &http.Client{CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if len(before) > maxRedirects {
			return errors.New("too many redirects")
		}
		next.Header.Del("Referer") // a URL's query may be a signature
		if !sameServer(next.URL, from) {
			next.Header.Del("Api-Key")
		}
		return l.allowURL(next.URL)
	}}
	ctx, cancel := context.WithCancelCause(ctx)
	d := &download{cancel: cancel}
	d.silence = time.AfterFunc(fetchPatience, func() { cancel(fmt.Errorf("nothing came for %v", fetchPatience)) })
	defer d.silence.Stop()
	request := (&http.Request{Method: http.MethodGet, URL: from, Header: http.Header{}, Close: true}).WithContext(ctx)
	request.Header.Set("Accept-Encoding", "identity")
	if key != "" {
		request.Header.Set("Api-Key", key)
	}
	response, err := client.Do(request) //nolint:bodyclose // the download closes it
	if err != nil {
		cancel(nil)
		return nil, downloadFailed(errors.Unwrap(err)) // the outer error has the whole URL
	}
	d.body = response.Body
	if response.StatusCode != http.StatusOK {
		_ = d.Close() // only read
		return nil, downloadFailed(fmt.Errorf("its server answered with status %d", response.StatusCode))
	}
	return d, nil
}

func downloadFailed(err error) error {
	if _, described := errors.AsType[*service.Error](err); described {
		return err
	}
	return service.Invalid.Errorf("cannot download the snapshot: %.300v", err)
}

// download is the body of a response, which is given up if it falls silent.
type download struct {
	body    io.ReadCloser
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (d *download) Read(p []byte) (int, error) {
	d.silence.Reset(fetchPatience)
	defer d.silence.Stop()
	n, err := d.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = downloadFailed(err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
