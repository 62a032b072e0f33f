package server

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

func (f fixture) into(result any, route, body string) {
	f.t.Helper()
	must(f.t, json.Unmarshal([]byte(f.ok(route, body)), result))
}

type snapshot struct {
	Name, Checksum string
	Size           int
	archive        string
}

// snapshotOf makes and downloads a snapshot. of is "C" or the like, or "" for the storage.
func (f fixture) snapshotOf(of string) (s snapshot) {
	f.t.Helper()
	f.into(&s, "POST "+of+"/snapshots", "")
	_, s.archive = f.do("GET "+of+"/snapshots/"+s.Name, "")
	if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(s.archive))); sum != s.Checksum || len(s.archive) != s.Size {
		f.t.Fatalf("%s has %d bytes and the checksum %s", s.Name, len(s.archive), sum)
	}
	return s
}

func (f fixture) contents(collection string) string {
	f.t.Helper()
	return f.ok("POST /collections/"+collection+"/points/scroll", `{"with_vector":true}`)
}

// noScratch checks that the directory has only these entries.
func (f fixture) noScratch(want ...string) {
	f.t.Helper()
	entries, err := os.ReadDir(f.dir)
	must(f.t, err)
	for _, entry := range entries {
		if !slices.Contains(append(want, ".segivf", ".segivf-lock"), entry.Name()) {
			f.t.Errorf("%s is left in the directory", entry.Name())
		}
	}
}

func location(where string) string { return fmt.Sprintf(`{"location":%q}`, where) }

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

func TestASnapshotRestoresWhatWasThere(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PUT C/index", `{"field_name":"s","field_schema":"text"}`)
	before, s := f.contents("c"), f.snapshotOf("C")
	f.ok("POST C/points/delete", `{"points":[2]}`)
	const checked = `{"location":%q,"checksum":%q,"priority":"snapshot"}`
	f.ok("PUT C/snapshots/recover", fmt.Sprintf(checked, s.Name, s.Checksum))
	if got := f.contents("c"); got != before {
		t.Error(got)
	}

	// As clients send it, to another server, under a name that needs a folder of the other kind.
	var form bytes.Buffer
	w := multipart.NewWriter(&form)
	part, err := w.CreateFormFile("snapshot", "../../x")
	must(t, err)
	_, err = io.WriteString(part, s.archive)
	must(t, err)
	must(t, w.Close())
	other := openAt(t, t.TempDir(), Options{MaxBodyBytes: 500})
	r := request("POST /collections/My%20Copy/snapshots/upload?checksum="+s.Checksum, &form)
	r.Header.Set("Content-Type", w.FormDataContentType())
	if status, reply := other.send(r); status != http.StatusOK {
		t.Fatal(status, reply)
	}
	must(t, other.Close())
	other = openAt(t, other.dir, Options{})
	other.expect("GET /collections", "", `{"collections":[{"name":"My Copy"}]}`)
	if got := other.contents("My%20Copy"); got != before {
		t.Error(got)
	}
	other.refuses("GET /collections/My%20Copy", "", 200, `"data_type":"text"`)

	// It outlasts its collection.
	f.ok("DELETE C", "")
	var listed []snapshot
	f.into(&listed, "GET C/snapshots", "")
	if len(listed) != 1 || listed[0] != (snapshot{s.Name, s.Checksum, s.Size, ""}) {
		t.Error(listed)
	}
	f.ok("PUT C/snapshots/recover", location(fileURL(filepath.Join(f.dir, ".segivf/snapshots/collections/c", s.Name))))
	f.ok("DELETE C/snapshots/"+s.Name, "")
	f.expect("GET C/snapshots", "", "[]")
	f.refuses("DELETE C/snapshots/"+s.Name, "", 404, s.Name)
	f.refuses("GET C/snapshots/..%2F..%2F..%2Faliases.json", "", 404, "doesn't exist")
	f.refuses("GET /collections/x/snapshots", "", 404, "doesn't exist")
	f.refuses("POST /collections/x/snapshots?wait=false", "", 404, "doesn't exist")
	f.noScratch("c")
}

func TestASnapshotOfTheStorage(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PUT /collections/Other", twoDots)
	f.ok(changeAlias, aliasActions(makeAlias("live", "c")))
	s := f.snapshotOf("")

	restored, extracted := openAt(t, t.TempDir(), Options{}), extract(t, s.archive)
	restored.ok("PUT /collections/live", twoDots)
	restored.refuses("POST /snapshots/upload", s.archive, 409, "live")
	restored.expect("DELETE /collections/live", "", "true")
	restored.noScratch()
	restored.ok("POST /snapshots/upload", s.archive)
	for _, server := range []fixture{restored, openAt(t, extracted, Options{})} {
		server.expect("GET /collections", "", f.ok("GET /collections", ""))
		if got := server.contents("live"); got != f.contents("c") {
			t.Error(got)
		}
	}

	f.ok("POST C/points/delete", `{"points":[2]}`)
	f.ok("POST /collections/live/snapshots/upload", s.archive)
	f.expect("POST C/points/count", `{}`, `{"count":3}`)
	f.refuses("POST /collections/x/snapshots/upload", s.archive, 400, "none is named `x`")
}

func TestASnapshotOfALibrarysIndex(t *testing.T) {
	dir := t.TempDir()
	index, err := segivf.Open(filepath.Join(dir, "My.index"), segivf.Options{Dim: 2, Metric: segivf.Dot})
	must(t, err)
	var batch segivf.Batch
	batch.Upsert(segivf.Doc{ID: "not a number", Vector: []float32{1, 2}})
	batch.SetCheckpoint([]byte("the program's own"))
	must(t, errors.Join(index.Write(t.Context(), &batch), index.Commit(t.Context())))

	f := openAt(t, dir, Options{})
	before, s := f.contents("My.index"), f.snapshotOf("/collections/My.index") // while the program holds it
	f.refuses("POST /collections/My.index/snapshots/upload", s.archive, 503, "another process")
	must(t, index.Close())
	for _, name := range []string{"My.index", "Other.name", "plain"} {
		f.ok("POST /collections/"+name+"/snapshots/upload", s.archive)
	}
	extracted := openAt(t, extract(t, f.snapshotOf("").archive), Options{})
	for _, name := range []string{"My.index", "Other.name", "plain"} {
		if got := extracted.contents(name); got != before || !strings.Contains(got, "not a number") {
			t.Error(name, got)
		}
	}
	index, err = segivf.Open(filepath.Join(dir, "My.index"), segivf.Options{ReadOnly: true})
	must(t, err)
	if got := string(index.Checkpoint()); got != "the program's own" {
		t.Error(got)
	}
	must(t, index.Close())
}

// extract does what tar does, in a new folder.
func extract(t *testing.T, archive string) string {
	dir := t.TempDir()
	for _, e := range entriesOf(t, archive) {
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(e.Name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, e.Name), e.data, 0o644))
	}
	return dir
}

func TestWorkOnSnapshotsGoesOnWithoutAWait(t *testing.T) {
	f := filled(t, Options{})
	f.refuses("POST C/snapshots?wait=false", "", 202, "accepted")
	var listed []snapshot
	eventually(t, "the snapshot is made", func() bool {
		f.into(&listed, "GET C/snapshots", "")
		return len(listed) > 0
	})
	_, archive := f.do("GET C/snapshots/"+listed[0].Name, "")
	f.refuses("POST /collections/d/snapshots/upload?wait=false", archive, 202, "accepted")
	eventually(t, "it is restored", func() bool { return f.ok("GET /collections/d/exists", "") == `{"exists":true}` })
	for range 8 {
		f.refuses("POST /snapshots?wait=false", "", 202, "accepted")
	}
	must(t, f.Close())
	openAt(t, f.dir, Options{}).noScratch("c", "d")
}

type entry struct {
	tar.Header
	data []byte
}

func entriesOf(t testing.TB, archive string) (entries []entry) {
	for r := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		must(t, err)
		data, err := io.ReadAll(r)
		must(t, err)
		entries = append(entries, entry{*header, data})
	}
}

func archiveOf(t testing.TB, entries ...entry) string {
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		e.Size = int64(len(e.data))
		must(t, w.WriteHeader(&e.Header))
		_, err := w.Write(e.data)
		must(t, err)
	}
	must(t, w.Close())
	return archive.String()
}

func TestABadSnapshotChangesNothing(t *testing.T) {
	f := filled(t, Options{MaxSnapshotBytes: 1 << 20})
	s := f.snapshotOf("C")
	f.ok("POST C/points/delete", `{"points":[2]}`)
	before, good := f.contents("c"), entriesOf(t, s.archive)
	file := func(name, data string) entry { return entry{tar.Header{Name: name}, []byte(data)} }
	with := func(e entry) string { return archiveOf(t, append(slices.Clone(good), e)...) }
	const segment = "c/0123456789abcdef.seg"
	link := func(kind byte) entry { return entry{tar.Header{Name: segment, Typeflag: kind, Linkname: f.dir}, nil} }
	// The writer of tar won't mark a file as having holes, so records of the same length are renamed.
	holes := file(segment, "x")
	holes.PAXRecords = map[string]string{
		"XXX.sparse.size": "900000000", "XXX.sparse.numblocks": "1", "XXX.sparse.map": "0,1",
	}
	bad := [][2]string{
		{"", "not a segivf snapshot"},
		{strings.Repeat("text", 500), "not a segivf snapshot"},
		{archiveOf(t, file("config.json", "{}"), file("0/shard_config.json", "{}")), "segivf import"},
		{archiveOf(t, file(good[0].Name, `{"segivf_snapshot":2}`)), "format 2"},
		{archiveOf(t, good[0]), "no files"},
		{with(file("../0123456789abcdef.manifest", "x")), "not a file of a backup"},
		{with(file("c/../../0123456789abcdef.seg", "x")), "not a file of a backup"},
		{with(file("/tmp/0123456789abcdef.seg", "x")), "not a file of a backup"},
		{with(link(tar.TypeSymlink)), "not a plain file"},
		{with(link(tar.TypeLink)), "not a plain file"},
		{strings.ReplaceAll(with(holes), "XXX.sparse", "GNU.sparse"), "not a plain file"},
		{with(good[1]), "twice"},
		{with(file(segment, strings.Repeat("x", 1<<20))), "limit of 1048576"},
		{s.archive + strings.Repeat("\x00", 2<<20), "limit of 1048576"},
		{s.archive[:len(s.archive)-1024], "cut short"},
		{s.archive[:len(s.archive)/2], "cut short"},
	}
	for i := 1; i < len(good); i++ {
		damaged := slices.Clone(good)
		damaged[i].data = slices.Clone(good[i].data)
		damaged[i].data[len(good[i].data)/2] ^= 1
		without := slices.Delete(slices.Clone(good), i, i+1)
		bad = append(bad, [2]string{archiveOf(t, damaged...), "can't be used"})
		bad = append(bad, [2]string{archiveOf(t, without...), "can't be used"})
	}
	for _, c := range bad {
		f.refuses("POST C/snapshots/upload", c[0], 400, c[1])
	}
	f.refuses("POST C/snapshots/upload?checksum="+strings.Repeat("3", 64), s.archive, 400, "checksum mismatch")
	f.refuses("POST C/snapshots/upload?checksum=3", s.archive, 422, "checksum")
	f.refuses("POST C/snapshots/upload?priority=first", s.archive, 400, "priority")
	f.refuses("POST /collections/..%2Fx/snapshots/upload", s.archive, 422, "can't name")
	renamed := slices.Clone(good)
	renamed[0].data = []byte(`{"segivf_snapshot":1,"collections":{"c":"../x"}}`)
	f.refuses("POST /snapshots/upload", archiveOf(t, renamed...), 422, "can't name")
	if got := f.contents("c"); got != before {
		t.Error(got)
	}
	f.noScratch("c")
	if beside, _ := os.ReadDir(filepath.Dir(f.dir)); len(beside) != 1 {
		t.Error(beside)
	}
}

func TestAnUploadStreams(t *testing.T) {
	f := filled(t, Options{MaxBodyBytes: 1 << 10, RequestMemory: 2 * mib})
	// What follows an archive's end is read for the checksum, so this is larger than the memory for all requests.
	archive := f.snapshotOf("C").archive + strings.Repeat("\x00", 8*mib)
	upload := func(f fixture, body string, length int) (int, string) {
		web := httptest.NewServer(f)
		defer web.Close()
		conn, err := net.Dial("tcp", web.Listener.Addr().String())
		must(t, err)
		defer conn.Close()
		const head = "POST /collections/d/snapshots/upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
		_, err = fmt.Fprintf(conn, head, length, body) // as a client that reads nothing until it has sent all
		must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		must(t, err)
		return response.StatusCode, string(reply)
	}
	if status, reply := upload(f, archive, len(archive)); status != http.StatusOK {
		t.Error(status, reply)
	}
	if status, reply := upload(f, "x"+archive, len(archive)+1); !strings.Contains(reply, "segivf import") {
		t.Error(status, reply)
	}
	impatient := openAt(t, t.TempDir(), Options{ClientTimeout: 50 * time.Millisecond})
	if status, reply := upload(impatient, archive[:mib], len(archive)); status != http.StatusRequestTimeout {
		t.Error(status, reply)
	}
	impatient.noScratch()
}

func TestSlowUploadsHoldUpNoOtherSnapshot(t *testing.T) {
	f := filled(t, Options{})
	archive := f.snapshotOf("C").archive
	var uploads sync.WaitGroup
	var senders []*io.PipeWriter
	for i := range 3 {
		body, sender := io.Pipe()
		senders = append(senders, sender)
		uploads.Go(func() {
			r := request(fmt.Sprintf("POST /collections/slow%d/snapshots/upload", i), body)
			r.ContentLength = int64(len(archive))
			if status, reply := f.send(r); status != http.StatusOK {
				t.Error(status, reply)
			}
		})
		_, err := io.WriteString(sender, archive[:1]) // which returns once the server has begun to read
		must(t, err)
	}
	f.ok("POST /collections/quick/snapshots/upload", f.snapshotOf("C").archive)
	for _, sender := range senders {
		_, err := io.WriteString(sender, archive[1:])
		must(t, errors.Join(err, sender.Close()))
	}
	uploads.Wait()
	if got, want := f.contents("slow2"), f.contents("c"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzSnapshot(f *testing.F) {
	server := filled(f, Options{MaxSnapshotBytes: 1 << 20})
	server.ok(changeAlias, aliasActions(makeAlias("a", "c")))
	f.Add("", server.snapshotOf("").archive)
	f.Add("multipart/form-data; boundary=b",
		"--b\r\nContent-Disposition: form-data; name=snapshot\r\n\r\n"+server.snapshotOf("C").archive+"\r\n--b--")
	f.Add("application/json", `{"location":"file:///a/../b","priority":"replica","checksum":"","api_key":"k"}`)
	f.Fuzz(func(t *testing.T, kind, body string) {
		for _, route := range []string{"POST C/snapshots/upload", "POST /snapshots/upload", "PUT C/snapshots/recover"} {
			r := request(route, strings.NewReader(body))
			r.Header.Set("Content-Type", kind)
			if status, reply := server.send(r); status >= 500 || !json.Valid([]byte(reply)) {
				t.Fatal(route, status, reply)
			}
		}
	})
}

func TestRestoringIsOnlyFromAllowedPlaces(t *testing.T) {
	archive := filled(t, Options{}).snapshotOf("C").archive
	var strays atomic.Int32
	serve := func(route func(http.ResponseWriter, *http.Request)) string {
		web := httptest.NewServer(http.HandlerFunc(route))
		t.Cleanup(web.Close)
		return web.URL
	}
	stranger := serve(func(http.ResponseWriter, *http.Request) { strays.Add(1) })
	mirror := serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Api-Key") != "" {
			t.Error("the key has followed a redirect to another server")
		}
		_, _ = io.WriteString(w, archive)
	})
	origin := serve(func(w http.ResponseWriter, r *http.Request) {
		switch to := r.URL.Query().Get("to"); {
		case !strings.HasPrefix(r.URL.Path, "/backups/"):
			strays.Add(1)
		case r.Header.Get("Api-Key") != "key":
			w.WriteHeader(http.StatusUnauthorized)
		case to != "":
			http.Redirect(w, r, to, http.StatusFound)
		default:
			_, _ = io.WriteString(w, archive)
		}
	})
	parent := t.TempDir()
	folder := filepath.Join(parent, "backups")
	must(t, os.Mkdir(folder, 0o755))
	for _, path := range []string{filepath.Join(folder, "in"), folder + "-out"} {
		must(t, os.WriteFile(path, []byte(archive), 0o644))
	}
	allowed := []string{origin + "/backups/a", origin + "/backups/a?to=" + mirror, fileURL(folder) + "/in"}
	forbidden := []string{
		stranger, origin + "/backups-out", origin + "/backups/../out", origin + "/backups/%2e%2e/out",
		origin + "/backups/%252e%252e/out", origin + "/backups/a?to=" + stranger, origin + "/backups/a?to=/out",
		origin + "@" + strings.TrimPrefix(stranger, "http://") + "/backups/a",
		fileURL(folder) + "-out", fileURL(folder) + "/../backups-out",
		fileURL(parent) + "/absent", fileURL(folder),
	}
	if os.Symlink(folder+"-out", filepath.Join(folder, "link")) == nil { // Windows may not allow it
		forbidden = append(forbidden, fileURL(folder)+"/link")
	}

	const route = "PUT C/snapshots/recover"
	keyed := func(where string) string { return fmt.Sprintf(`{"location":%q,"api_key":"key"}`, where) }
	closed := openAt(t, t.TempDir(), Options{})
	f := openAt(t, t.TempDir(), Options{RestoreFrom: []string{origin + "/backups", mirror, folder}})
	for _, where := range forbidden {
		f.refuses(route, keyed(where), 403, "Forbidden")
	}
	f.refuses(route, location(allowed[0]), 400, "status 401")
	f.refuses(route, location(fileURL(folder)+"/absent"), 400, "does not exist")
	f.refuses(route, location("file://relative"), 400, "absolute")
	f.refuses(route, `{}`, 400, "location")
	f.noScratch()
	for _, where := range allowed {
		closed.refuses(route, keyed(where), 403, "--restore-from")
		f.ok(route, keyed(where))
		f.expect("DELETE C", "", "true")
	}
	if strays.Load() > 0 {
		t.Error("requests have gone to a place that is not allowed:", strays.Load())
	}
}

func TestRestoringWhileServing(t *testing.T) {
	f := filled(t, Options{})
	three := f.snapshotOf("C")
	f.ok("POST C/points/delete", `{"points":[2]}`)
	two := f.snapshotOf("C")
	replica := openAt(t, f.dir, Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	var done atomic.Bool
	var readers sync.WaitGroup
	for _, server := range []fixture{f, replica} {
		readers.Go(func() {
			for ; !done.Load() && !t.Failed(); time.Sleep(50 * time.Microsecond) {
				status, reply := server.do("POST C/points/count", `{}`)
				whole := strings.Contains(reply, `"count":2`) || strings.Contains(reply, `"count":3`)
				if !whole && (server == f || status != http.StatusServiceUnavailable) {
					t.Error(status, reply)
				}
			}
		})
	}
	for _, s := range slices.Repeat([]snapshot{two, three}, 4) {
		f.ok("PUT C/snapshots/recover", location(s.Name))
	}
	done.Store(true)
	readers.Wait()
	eventually(t, "the replica follows", func() bool { return replica.contents("c") == f.contents("c") })
}

// Each case is the directory after one more of a restore's renames.
func TestACrashInARestoreLeavesTheOldOrTheNew(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"c", ".segivf-scratch-new", `{"count":3}`},
		{"c", ".segivf-restored-c", `{"count":0}`},
		{".segivf-scratch-old", ".segivf-restored-c", `{"count":0}`},
		{".segivf-scratch-old", "c", `{"count":0}`},
	} {
		f := filled(t, Options{})
		f.ok("PUT /collections/new", twoDots)
		must(t, f.Close())
		if c.old != "c" {
			must(t, os.Rename(filepath.Join(f.dir, "c"), filepath.Join(f.dir, c.old)))
		}
		must(t, os.Rename(filepath.Join(f.dir, "new"), filepath.Join(f.dir, c.new)))
		f = openAt(t, f.dir, Options{})
		f.expect("POST C/points/count", `{}`, c.want)
		f.noScratch("c")
	}
}
