package server

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

// scope tells the routes of a collection's snapshots from those of the storage's.
func (c *call) scope() service.Scope {
	if c.request.PathValue("name") == "" {
		return service.OfStorage
	}
	return service.OfCollection
}

// waits reports whether the client waits for work on a snapshot, which it does unless it says otherwise.
func (c *call) waits() bool { return c.request.URL.Query().Get("wait") != "false" }

// done returns the result of work on a snapshot, or says that it was accepted if the client doesn't wait.
func (c *call) done(result any, err error) (any, error) {
	if !c.waits() {
		return accepted{}, err
	}
	return result, err
}

// A reply is a result that is not sent in the usual envelope. It returns an error only if it has sent nothing.
type reply interface{ send(c *call) error }

// accepted is the reply for work that goes on.
type accepted struct{}

func (accepted) send(c *call) error {
	c.writer.Header().Set("Content-Type", "application/json")
	c.writer.WriteHeader(http.StatusAccepted)
	seconds := strconv.FormatFloat(time.Since(c.start).Seconds(), 'f', -1, 64)
	_, _ = io.WriteString(&sender{call: c}, `{"status":"accepted","time":`+seconds+`}`) // else the client has gone
	return nil
}

func describeSnapshot(s service.Snapshot) any {
	described := object{"name": s.Name, "size": s.Size, "creation_time": s.Created.UTC().Format("2006-01-02T15:04:05")}
	if s.Checksum != "" {
		described["checksum"] = s.Checksum
	}
	return described
}

func listSnapshots(c *call) (any, error) {
	list, err := c.Snapshots(c.scope())
	return mapped(list, describeSnapshot), err
}

func createSnapshot(c *call) (any, error) {
	made, err := c.CreateSnapshot(c.scope(), c.waits())
	if made == nil {
		return accepted{}, err
	}
	return describeSnapshot(*made), nil
}

func deleteSnapshot(c *call) (any, error) {
	return c.done(true, c.DeleteSnapshot(c.scope(), c.request.PathValue("snapshot")))
}

// download is the reply that is a snapshot's archive.
type download struct{ name string }

func downloadSnapshot(c *call) (any, error) { return download{c.request.PathValue("snapshot")}, nil }

func (d download) send(c *call) error {
	open, size, err := c.Archive(c.scope(), d.name)
	if err != nil {
		return err
	}
	archive, err := open(c.request.Context())
	if err != nil {
		return err
	}
	defer archive.Close() //nolint:errcheck // only read
	header := c.writer.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Length", strconv.FormatInt(size, 10))
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
	if c.request.Method == http.MethodHead {
		return nil
	}
	out := &sender{call: c}
	if _, err := io.CopyBuffer(out, archive, make([]byte, exchangeBytes)); err != nil {
		c.abort(out, err)
	}
	return nil
}

func recoverSnapshot(c *call, r *qdrant.Recover) (_ any, err error) {
	var source service.Source
	if r.Location != "" && !strings.ContainsAny(r.Location, ":/") {
		source, _, err = c.Archive(c.scope(), r.Location)
	} else {
		source, err = c.server.sources.Locate(r.Location, r.Key)
	}
	if err != nil {
		return nil, err
	}
	how := service.Restore{Scope: c.scope(), Checksum: r.Checksum, Priority: r.Priority, Wait: c.waits()}
	return c.done(true, c.Recover(source, how))
}

// uploadSnapshot takes the archive as the part of a form that is named snapshot, or as the whole body.
func uploadSnapshot(c *call) (any, error) {
	archive, err := c.uploaded()
	if err != nil {
		return nil, err
	}
	query := c.request.URL.Query()
	how := service.Restore{Scope: c.scope(), Checksum: query.Get("checksum"), Priority: query.Get("priority")}
	how.Wait = c.waits()
	return c.done(true, c.Upload(archive, how))
}

// maxFormParts limits the parts of a form that are looked at for the snapshot.
const maxFormParts = 8

func (c *call) uploaded() (io.Reader, error) {
	body := &stream{call: c, left: c.server.options.MaxSnapshotBytes + formBytes}
	if c.request.ContentLength > body.left {
		return nil, body.tooLarge()
	}
	kind, parameters, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		return body, nil
	}
	form := multipart.NewReader(body, parameters["boundary"])
	for range maxFormParts {
		part, err := form.NextRawPart()
		switch {
		case body.failure != nil:
			return nil, body.failure
		case err != nil && err != io.EOF:
			return nil, service.Invalid.Errorf("cannot read the form: %.200v", err)
		case err == nil && part.FormName() == "snapshot":
			return formPart{part, body}, nil
		}
	}
	return nil, service.Invalid.Errorf("the form has no part named snapshot")
}

// formPart reads a part of a form, and at its end the rest of the body.
type formPart struct {
	part *multipart.Part
	body *stream
}

func (f formPart) Read(p []byte) (int, error) {
	n, err := f.part.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		_, _ = io.Copy(io.Discard, f.body) // a failure is kept
	case err != nil:
		err = service.Invalid.Errorf("cannot read the form: %.200v", err)
	}
	if f.body.failure != nil {
		err = f.body.failure
	}
	return n, err
}
