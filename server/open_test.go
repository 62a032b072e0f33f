package server

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

const lineConfig = `{"vectors":{"size":1,"distance":"Dot"}}`

func TestCollectionsTakeTurnsAtBeingOpen(t *testing.T) {
	const collections, clients, rounds = 6, 8, 8
	writer := openAt(t, t.TempDir(), Options{MaxOpen: 2})
	replica := openAt(t, writer.dir, Options{MaxOpen: 1, ReadOnly: true, RefreshInterval: time.Nanosecond})
	path := func(i int) string { return fmt.Sprint("/collections/", "cC"[i%2:][:1], i) } // of both kinds of folder
	for i := range collections {
		writer.ok("PUT "+path(i), lineConfig)
	}
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			for round := range rounds {
				collection, id := path(random.IntN(collections)), client*rounds+round
				writer.ok("PUT "+collection+"/points", numberedPoints(id, 1))
				for _, f := range []fixture{writer, replica} {
					f.expect("POST "+collection+"/points", fmt.Sprintf(`{"ids":[%d],"with_payload":false}`, id),
						fmt.Sprintf(`[{"id":%d}]`, id))
				}
				if open := writer.service.Stats(t.Context()).Open; open > 2 {
					t.Errorf("%d collections are open", open)
				}
			}
		})
	}
	all.Go(func() {
		for range rounds / 4 {
			writer.ok("PUT /collections/brief", lineConfig)
			writer.ok("PUT /collections/brief/points", numberedPoints(0, 1))
			writer.expect("DELETE /collections/brief", "", "true")
		}
	})
	all.Wait()
	stats, points := writer.service.Stats(t.Context()), 0
	for _, own := range stats.Collections {
		points += own.Rows
	}
	if stats.Opens <= collections+rounds/4 || stats.Failures > 0 || points != clients*rounds {
		t.Errorf("%d opens, %d failures and %d points", stats.Opens, stats.Failures, points)
	}
	replica.expect("GET /collections", "", writer.ok("GET /collections", ""))
}

// isOpen tells by its lock whether a collection is.
func (f fixture) isOpen(folder string) bool {
	index, err := segivf.Open(filepath.Join(f.dir, folder), segivf.Options{})
	if err == nil {
		must(f.t, index.Close())
	}
	return err != nil
}

func TestACollectionIsOpenOnlyWhileItIsUsed(t *testing.T) {
	f := filled(t, Options{CloseAfter: 20 * time.Millisecond})
	eventually(t, "it closes", func() bool { return !f.isOpen("c") })
	f.expect("GET /collections", "", `{"collections":[{"name":"c"}]}`)
	f.expect("GET C/exists", "", `{"exists":true}`)
	f.refuses("PUT C", lineConfig, 409, "already exists")
	f.refuses("GET /collections/x", "", 404, "doesn't exist")
	f.refuses("GET /metrics", "", 200, `segivf_collection_points{collection="c"} 3`)
	f.refuses("GET /metrics", "", 200, "segivf_collections_opens_total 1\n")

	other, err := segivf.Open(filepath.Join(f.dir, "c"), segivf.Options{})
	must(t, err)
	f.expect("POST C/points/count", `{}`, `{"count":3}`)
	f.refuses("POST C/points/delete", `{"points":[2]}`, 503, "another process")
	f.refuses("DELETE C", "", 503, "another process")
	must(t, other.Close())
	f.refuses("POST C/points/delete", `{"points":[2]}`, 200, `"operation_id":2`)
}

func TestAnAnswerOutlivesItsCollectionsPlace(t *testing.T) {
	f := filled(t, Options{MaxOpen: 1})
	f.ok("PUT /collections/d", lineConfig)
	f.ok("PUT C/points/payload", `{"points":[2],"payload":{"a":"`+strings.Repeat("x", 200_000)+`"}}`)
	body := `{"searches":[` + list(`{"with_payload":true}`, 100) + `]}`
	slow := listen(t, f)("POST C/points/query/batch", len(body), body)
	_, err := io.ReadFull(slow, make([]byte, 1))
	must(t, err)
	f.expect("POST /collections/d/points/count", `{}`, `{"count":0}`)
	if f.isOpen("c") {
		t.Error("a slow reader keeps its collection open")
	}
	if _, err := io.CopyN(io.Discard, slow, 100*200_000); err != nil {
		t.Error(err)
	}
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedLog) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

// withSegment makes a collection whose points are in a segment's file, and closes the server.
func withSegment(t *testing.T, name string) (dir, folder string) {
	f := filled(t, Options{})
	f.ok("PUT /collections/"+name, lineConfig)
	f.ok("PUT /collections/"+name+"/points", numberedPoints(0, 2000))
	must(t, f.Close())
	folder = only(t, filepath.Join(f.dir, "bad*"))
	index, err := segivf.Open(folder, segivf.Options{})
	must(t, err)
	must(t, index.Compact(t.Context(), 1))
	must(t, index.Close())
	return f.dir, folder
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(pattern)
	if err != nil || len(matches) != 1 {
		t.Fatal(pattern, matches, err)
	}
	return matches[0]
}

func TestADamagedCollectionFailsAlone(t *testing.T) {
	for name, ending := range map[string]string{"bad": "*.seg", "bad2": "*.manifest", "Bad": "*.manifest"} {
		dir, folder := withSegment(t, name)
		file, collection := only(t, filepath.Join(folder, ending)), "/collections/"+name
		sound, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, sound[:len(sound)/2], 0o666))
		failed := fmt.Sprintf(`segivf_collection_failed{collection=%q} 1`, name)

		var log lockedLog
		o := Options{ReadOnly: true, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		replica := openAt(t, dir, o)
		o.ReadOnly = false
		writer := openAt(t, dir, o)
		for _, f := range []fixture{replica, writer} {
			f.refuses("POST "+collection+"/points/count", `{}`, 500, "collection `"+name+"` is damaged")
			f.refuses("GET "+collection, "", 500, filepath.Base(file))
			f.expect("POST C/points/count", `{}`, `{"count":3}`)
			f.expect("GET "+collection+"/exists", "", `{"exists":true}`)
			f.expect("GET /collections", "", `{"collections":[{"name":"`+name+`"},{"name":"c"}]}`)
			f.refuses("GET /metrics", "", 200, failed)
			f.refuses("GET /readyz", "", 200, "ready")
		}
		writer.refuses("PUT "+collection, lineConfig, 409, "already exists")
		if n := log.count(`msg="collection failed" collection=` + name); n != 2 {
			t.Errorf("%s: two servers logged it %d times", name, n)
		}

		must(t, os.WriteFile(file, sound, 0o666))
		replica.expect("POST "+collection+"/points/count", `{}`, `{"count":2000}`)
		replica.refuses("GET /metrics", "", 200, "segivf_collections_failed 0\n")
		must(t, replica.Close())

		must(t, os.WriteFile(file, nil, 0o666))
		writer.expect("DELETE "+collection, "", "true")
		writer.refuses("GET /metrics", "", 200, "segivf_collections_failed 0\n")
		writer.ok("PUT "+collection, lineConfig)
		writer.expect("POST "+collection+"/points/count", `{}`, `{"count":0}`)
	}
}

func TestACollectionWithADamagedLogIsStillListed(t *testing.T) {
	const collection = "/collections/Logged" // whose folder doesn't give its name
	killed, dir := openAt(t, t.TempDir(), Options{}), t.TempDir()
	killed.ok("PUT "+collection, lineConfig)
	killed.ok("PUT "+collection+"/points", numberedPoints(0, 1))
	for _, ending := range []string{"*.manifest", "*.log"} {
		file := only(t, filepath.Join(killed.dir, "*", ending))
		data, err := os.ReadFile(file)
		must(t, err)
		if ending == "*.log" {
			data[len(data)/2] ^= 1
		}
		copied := filepath.Join(dir, strings.TrimPrefix(file, killed.dir))
		must(t, os.MkdirAll(filepath.Dir(copied), 0o777))
		must(t, os.WriteFile(copied, data, 0o666))
	}
	f := openAt(t, dir, Options{})
	f.expect("GET /collections", "", `{"collections":[{"name":"Logged"}]}`)
	f.refuses("POST "+collection+"/points/count", `{}`, 500, ".log is damaged")
}

func TestDamageToAnOpenCollection(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file can't be truncated")
	}
	dir, folder := withSegment(t, "bad")
	const route, query = "POST /collections/bad/points/query", `{"query":[1],"limit":1}`
	f, file := openAt(t, dir, Options{}), only(t, filepath.Join(folder, "*.seg"))
	before := f.ok(route, query)
	sound, err := os.ReadFile(file)
	must(t, err)
	must(t, os.Truncate(file, 0))
	f.refuses(route, query, 500, "collection `bad` is damaged")
	f.refuses("GET /metrics", "", 200, `segivf_collection_failed{collection="bad"} 1`)

	must(t, os.Remove(file)) // so that the old mapping stays empty
	must(t, os.WriteFile(file, sound, 0o666))
	eventually(t, "it works again", func() bool {
		_, reply := f.do(route, query)
		return strings.Contains(reply, before)
	})
}

// cloned returns a directory with n copies of f's collection c, named c0 and so on. It closes f.
func cloned(f fixture, n int) string {
	must(f.t, f.Close())
	dir := f.t.TempDir()
	for i := range n {
		must(f.t, os.CopyFS(filepath.Join(dir, fmt.Sprint("c", i)), os.DirFS(filepath.Join(f.dir, "c"))))
	}
	return dir
}

func TestMetricsNameFewOfManyCollections(t *testing.T) {
	const n = 130
	f := openAt(t, cloned(filled(t, Options{}), n), Options{MaxOpen: n})
	for i := range n {
		f.ok(fmt.Sprintf("POST /collections/c%d/points/count", i), `{}`)
	}
	f.ok("PUT /collections/c99/points", `{"points":[{"id":7,"vector":[1,1]}]}`)
	eventually(t, "the largest is named", f.shows(`segivf_collection_points{collection="c99"} 4`))
	_, reply := f.do("GET /metrics", "")
	if named := strings.Count(reply, "segivf_collection_points{"); named != 100 {
		t.Errorf("%d collections are named", named)
	}
	f.refuses("GET /metrics", "", 200, "segivf_collections_open 130\n")
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for what pools held
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// Twice what open collections keep, for the collector's headroom, must be within what is set aside for them.
func TestOpenCollectionsAreCounted(t *testing.T) {
	const n = 10
	for _, c := range []struct{ dim, points int }{{2, 1}, {4096, 1}, {32, 2500}} {
		model, random := openAt(t, t.TempDir(), Options{}), rand.New(rand.NewPCG(1, 0))
		model.ok("PUT C", fmt.Sprintf(`{"vectors":{"size":%d,"distance":"Euclid"}}`, c.dim))
		vector := func() string { return strings.ReplaceAll(fmt.Sprint(random.Perm(c.dim + 7)[:c.dim]), " ", ",") }
		points := make([]string, c.points)
		for i := range points {
			points[i] = fmt.Sprintf(`{"id":%d,"vector":%s,"payload":{"n":%[1]d}}`, i, vector())
		}
		model.ok("PUT C/points", `{"points":[`+strings.Join(points, ",")+`]}`)
		f := openAt(t, cloned(model, n), Options{Audit: -1})
		before := liveHeap()
		for i := range n {
			f.ok(fmt.Sprintf("POST /collections/c%d/points/query", i), `{"query":`+vector()+`}`)
		}
		kept, counted := liveHeap()-before, f.service.Stats(t.Context()).OpenMemory
		t.Logf("%+v: each keeps %d bytes, and %d are set aside", c, kept/n, counted/n)
		if 2*kept > counted {
			t.Errorf("%+v: they keep %d bytes, and %d are set aside", c, kept, counted)
		}
	}
}

func TestCollectionsCloseForMemory(t *testing.T) {
	const n = 20
	model := openAt(t, t.TempDir(), Options{})
	model.ok("PUT C", `{"vectors":{`+list(`"v#":{"size":4096,"distance":"Dot"}`, 4)+`}}`)
	f := openAt(t, cloned(model, n), Options{Memory: leastMemory})
	for i := range n {
		f.ok(fmt.Sprintf("POST /collections/c%d/points/count", i), `{}`)
	}
	if stats := f.service.Stats(t.Context()); stats.Open >= n || stats.Open < 2 || stats.OpenMemory > leastMemory/8 {
		t.Errorf("%d collections are open, in %d bytes", stats.Open, stats.OpenMemory)
	}
}
