package lake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hosted"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/lake/internal/points"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/server"
)

// client asks a server about the collection c.
type client struct {
	*testing.T
	server *server.Server
}

// serve serves a table as c. Unless o has a Poll, it moves only for a request that asks for consistency.
func serve(t *testing.T, tb *Table, search SearchOptions, o points.Options) client {
	search.Column, o.Name, o.Log = "v", "c", slog.New(slog.DiscardHandler)
	if o.Poll == 0 {
		o.Poll = time.Hour
	}
	s, err := tb.Searcher(t.Context(), search)
	must(t, err)
	collection, err := points.Open(t.Context(), s, o)
	must(t, err)
	served, err := hosted.Serve(t.Context(), collection.Hosted(), server.Options{Audit: -1})
	must(t, err)
	collection.Follow()
	c := client{t, served.(*server.Server)}
	t.Cleanup(func() {
		must(t, c.server.Close())
		collection.Close()
		must(t, s.Close())
	})
	return c
}

func (c client) do(route, body string) (int, string) {
	method, path, _ := strings.Cut(strings.Replace(route, " C", " /collections/c", 1), " ")
	answer := httptest.NewRecorder()
	c.server.ServeHTTP(answer, httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body)))
	return answer.Code, answer.Body.String()
}

// result returns that of a request which must succeed.
func (c client) result(route, body string) any {
	c.Helper()
	status, text := c.do(route, body)
	var answer struct{ Result any }
	if err := json.Unmarshal([]byte(text), &answer); err != nil || status != http.StatusOK {
		c.Fatalf("%s %s: %d %s", route, body, status, text)
	}
	return answer.Result
}

func (c client) expect(route, body, want string) {
	c.Helper()
	var wanted any
	must(c.T, json.Unmarshal([]byte(want), &wanted))
	if got := c.result(route, body); !alike(got, wanted) {
		c.Errorf("%s %s:\n got %v\nwant %v", route, body, got, wanted)
	}
}

// alike compares JSON values, and lets numbers differ by their rounding.
func alike(a, b any) bool {
	switch a := a.(type) {
	case float64:
		b, ok := b.(float64)
		return ok && math.Abs(a-b) <= 1e-4
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, alike)
	case map[string]any:
		b, ok := b.(map[string]any)
		for key := range a {
			ok = ok && alike(a[key], b[key])
		}
		return ok && len(a) == len(b)
	}
	return a == b
}

// copied serves, from an index of the engine's own, the rows of the table's current snapshot. It returns the ids of
// those that have vectors.
func (f *fake) copied(metric Metric) (_ client, ids []string) {
	dir := filepath.Join(f.TempDir(), "c")
	index, err := segivf.Open(dir, segivf.Options{Columns: map[string]segivf.Column{
		"": {Dim: fakeDim, Metric: metric, Precision: Float32}, "body": {Kind: segivf.TextColumn},
	}})
	must(f.T, err)
	var docs []segivf.Doc
	for _, file := range f.current() {
		for position, row := range f.rows[file.Path] {
			if file.Deletes != nil && file.Deletes.(deletes).Contains(uint32(position)) {
				continue
			}
			doc := segivf.Doc{ID: fmt.Sprint(row.ID), Vector: row.Vector, Vectors: map[string][]float32{},
				Fields: map[string]any{"part": file.Constants["part"], "body": bodyOf(row.ID)}}
			doc.Fields["group"] = row.ID % fakeGroups
			docs = append(docs, doc)
			if row.Vector != nil {
				ids = append(ids, doc.ID)
			}
		}
	}
	must(f.T, errors.Join(index.Upsert(f.Context(), docs...), index.Close()))
	s, err := server.Open(dir, server.Options{ReadOnly: true, Audit: -1})
	must(f.T, err)
	f.Cleanup(func() { must(f.T, s.Close()) })
	return client{f.T, s}, ids
}

// readRequests have $V and $W for vectors, $A and $B for the ids of points that have one, and $T for a score.
var readRequests = [][2]string{
	{"POST C/points/count", `{}`},
	{"POST C/points/count", `{"filter":{"must":{"has_vector":""},"must_not":{"key":"part","match":{"value":1}}}}`},
	{"GET C/points/$A", ``},
	{"POST C/points", `{"ids":[$B,1,$A],"with_vector":true}`},
	{"POST C/points/scroll", `{"offset":$A,"limit":45,"with_vector":true}`},
	{"POST C/points/scroll", `{"order_by":"group","filter":{"must":{"is_null":{"key":"body"}}}}`},
	{"POST C/facet", `{"key":"group","filter":{"must":{"key":"body","match":{"text":"peer"}}}}`},
	{"POST C/points/query", `{"query":$V,"with_payload":["group"],"with_vector":true}`},
	{"POST C/points/query", `{"query":$V,"offset":3,"limit":4,"params":{"exact":true}}`},
	{"POST C/points/query", `{"query":$A,"filter":{"where":"\"group\" in (1, 2) and part < 2"}}`},
	{"POST C/points/search", `{"vector":$V,"limit":9,"score_threshold":$T,"filter":{"must_not":{"has_id":[$A]}}}`},
	{"POST C/points/query/batch", `{"searches":[{"query":$V,"limit":2},{"query":$W,"filter":{"must":{"has_id":[$B]}}},
		{"query":$W,"limit":2,"filter":{"must":{"key":"group","range":{"gt":4}}}}]}`},
	{"POST C/points/query", `{"query":{"text":"peer errors","model":"qdrant/bm25"},"using":"body"}`},
	{"POST C/points/query", `{"query":{"fusion":"rrf"},"prefetch":[{"query":$V,"limit":20},
		{"query":{"text":"full disks","model":"qdrant/bm25"},"using":"body","limit":20}]}`},
	{"POST C/points/query", `{"query":$W,"prefetch":{"query":$V,"limit":30}}`},
	{"POST C/points/query", `{"query":{"nearest":$V,"mmr":{"candidates_limit":20}},"limit":4}`},
	{"POST C/points/query", `{"query":{"formula":{"sum":["$score","group"]}},"prefetch":{"query":$V}}`},
	{"POST C/points/recommend", `{"positive":[$A],"negative":[$B],"limit":5}`},
	{"POST C/points/recommend", `{"positive":[$A,$W],"negative":[$B],"strategy":"best_score","limit":5}`},
	{"POST C/points/discover", `{"target":$V,"context":[{"positive":$A,"negative":$B}],"limit":1}`},
	{"POST C/points/query/groups", `{"query":$V,"group_by":"group","limit":3,"group_size":2}`},
	{"POST C/points/search/matrix/pairs", `{"sample":5,"limit":1,"filter":{"must":{"has_id":[$A,$B]}}}`},
}

func TestAServedTableAnswersAsACopyOfItDoes(t *testing.T) {
	steps := 5
	if testing.Short() {
		steps = 2
	}
	for i, o := range []IndexOptions{{Metric: L2, ShardRows: 400}, {Metric: Dot, Precision: Int8}, {Metric: Cosine}} {
		f, tb := newFake(t, uint64(30+i))
		f.nextID, o.Column = 10_000, "v" // Ids of one length scroll alike from a copy.
		f.commit(f.file(500), f.file(100))
		served := serve(t, tb, SearchOptions{Metric: o.Metric}, points.Options{Text: []string{"body"}, Recall: 1})
		for step := range steps {
			f.change()
			f.change()
			if step%2 == 1 {
				_, err := tb.Index(t.Context(), o)
				must(t, err)
			}
			served.result("GET C?consistency=all", "")
			if copied, ids := f.copied(o.Metric); len(ids) > 1 {
				spell := func(v []float32) string { return strings.ReplaceAll(fmt.Sprint(v), " ", ",") }
				fill := strings.NewReplacer("$V", spell(f.vector()), "$W", spell(f.vector()),
					"$A", ids[0], "$B", ids[len(ids)-1], "$T", []string{"4", "14", "0.6"}[i])
				for _, request := range readRequests {
					route, body := fill.Replace(request[0]), fill.Replace(request[1])
					if got, want := served.result(route, body), copied.result(route, body); !alike(got, want) {
						t.Fatalf("%v, step %d: %s %s:\n got %v\nwant %v", o.Metric, step, route, body, got, want)
					}
				}
			}
		}
	}
}

func TestOfRowsWithOneIDTheLastIsThePoint(t *testing.T) {
	f, tb := newFake(t, 33)
	row := func(id int64, score float32) fakeRow { return fakeRow{id, slices.Repeat([]float32{score}, fakeDim)} }
	first, second := f.fileOf(row(1, 1), row(2, 2), row(2, 3), row(3, 4)), f.fileOf(row(1, 5))
	second.Sequence = 1
	f.commit(first)
	c := serve(t, tb, SearchOptions{Metric: Dot}, points.Options{})
	expect := func(scores map[int]int, best ...int) {
		t.Helper()
		var hits []string
		for _, id := range best {
			hits = append(hits, fmt.Sprintf(`{"id":%d,"version":0,"score":%d}`, id, scores[id]))
		}
		query := `{"vector":[1` + strings.Repeat(",0", fakeDim-1) + `],"limit":9}`
		c.expect("POST C/points/search?consistency=all", query, "["+strings.Join(hits, ",")+"]")
		c.expect("POST C/points/count", "{}", fmt.Sprintf(`{"count":%d}`, len(best)))
	}
	expect(map[int]int{1: 1, 2: 3, 3: 4}, 3, 2, 1)
	f.commit(first, second)
	_, err := tb.Index(t.Context(), IndexOptions{Column: "v", Metric: Dot})
	must(t, err)
	expect(map[int]int{1: 5, 2: 3, 3: 4}, 1, 3, 2)
	first.Deletes = deletes{roaring.BitmapOf(2)}
	f.commit(first, second)
	expect(map[int]int{1: 5, 2: 2, 3: 4}, 1, 3, 2)
	f.commit(first)
	expect(map[int]int{1: 1, 2: 2, 3: 4}, 3, 2, 1)
}

func TestOtherIDsAreServedAsUUIDs(t *testing.T) {
	f, tb := newFake(t, 34)
	c := serve(t, tb, SearchOptions{}, points.Options{Columns: []string{}})
	c.expect("POST C/points/scroll", "{}", `{"points":[],"next_page_offset":null}`)
	file := f.fileOf(fakeRow{ID: -7, Vector: f.vector()})
	f.commit(file)
	keyless := *tb
	keyless.info.IDColumn = ""
	for own, tb := range map[string]*Table{file.Path + "#0": &keyless, "-7": tb} {
		c := serve(t, tb, SearchOptions{}, points.Options{})
		want := fmt.Sprintf(`[{"id":%q,"payload":{"segivf_id":%q}}]`, pointid.Alias(own), own)
		c.expect("POST C/points", fmt.Sprintf(`{"ids":[%q],"with_payload":["segivf_id"]}`, pointid.Alias(own)), want)
	}
	// The collection that began empty learns of its vectors.
	query := `{"vector":[1` + strings.Repeat(",0", fakeDim-1) + `],"limit":9}`
	if hits := c.result("POST C/points/search?consistency=all", query).([]any); len(hits) != 1 {
		t.Error(hits)
	}
}

func TestManyAppendsLeaveFewSegments(t *testing.T) {
	f, tb := newFake(t, 37)
	c := serve(t, tb, SearchOptions{}, points.Options{})
	for appends := 1; appends <= 16; appends++ {
		f.commit(append(f.current(), f.file(3))...)
		info := c.result("GET C?consistency=all", "").(map[string]any)
		if info["points_count"] != float64(3*appends) || info["segments_count"].(float64) > 4 {
			t.Fatal(appends, info)
		}
	}
}

func TestSomeRowsOfAHudiTableAreServed(t *testing.T) {
	root := t.TempDir()
	insertHudi(t, root, "en", "20260101000000001",
		[]hudiRow{{1, "en", []float32{1}}, {2, "en", []float32{3, 4}}, {3, "en", []float32{0, 1}}})
	tb, err := Open(t.Context(), Config{Format: "hudi", Table: root, Store: t.TempDir(), CacheDir: t.TempDir()})
	must(t, err)
	defer tb.Close()
	c := serve(t, tb, SearchOptions{Where: "id != 4", SkipBadVectors: true}, points.Options{})
	insertHudi(t, root, "de", "20260101000000002", []hudiRow{{4, "de", []float32{1, 0}}, {5, "de", []float32{2, 0}}})
	c.expect("POST C/points/search?consistency=all", `{"vector":[1,0],"limit":2,"with_payload":true}`,
		`[{"id":5,"version":0,"score":1,"payload":{"lang":"de"}},
		{"id":2,"version":0,"score":0.6,"payload":{"lang":"en"}}]`)
	c.expect("POST C/points/count", `{}`, `{"count":4}`)
	c.expect("POST C/points/count", `{"filter":{"must":{"has_vector":""}}}`, `{"count":3}`)
}

// unsteady is a fake whose catalog can go away, and that several goroutines may use.
type unsteady struct {
	*fake
	sync.Mutex
	away bool
}

func (u *unsteady) do(change func()) {
	u.Lock()
	defer u.Unlock()
	change()
}

func (u *unsteady) History(ctx context.Context) (h table.History, err error) {
	u.do(func() { h, err = u.fake.History(ctx) })
	return h, err
}

func (u *unsteady) Files(ctx context.Context, snapshot string) (files []table.File, err error) {
	u.do(func() { files, err = u.fake.Files(ctx, snapshot) })
	return files, err
}

func (u *unsteady) Publish(ctx context.Context, p table.Pointer, replaces string) (err error) {
	u.do(func() { err = u.fake.Publish(ctx, p, replaces) })
	return err
}

func (u *unsteady) Pointers(ctx context.Context) ([]table.Pointer, error) {
	u.Lock()
	defer u.Unlock()
	if u.away {
		return nil, errors.New("the catalog is away")
	}
	return u.fake.Pointers(ctx)
}

// await repeats a request until its answer has a text.
func (c client) await(route, text string) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		_, answer := c.do(route, "")
		if strings.Contains(answer, text) {
			return
		}
		if time.Now().After(deadline) {
			c.Fatalf("%s never gave %s: %s", route, text, answer)
		}
	}
}

func TestAServerFollowsItsTableAndOutlastsTheCatalog(t *testing.T) {
	f, tb := newFake(t, 35)
	u := &unsteady{fake: f}
	tb.format = u
	f.commit(f.file(300))
	c := serve(t, tb, SearchOptions{}, points.Options{Poll: 5 * time.Millisecond,
		Index: func(ctx context.Context, metric Metric) error {
			_, err := tb.Index(ctx, IndexOptions{Column: "v", Metric: metric})
			return err
		}})
	query := `{"vector":[1` + strings.Repeat(",0", fakeDim-1) + `],"limit":7,"with_payload":true,"with_vector":true}`
	ctx, stop := context.WithCancel(t.Context())
	var searching sync.WaitGroup
	defer searching.Wait()
	defer stop()
	searching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if status, answer := c.do("POST C/points/search", query); strings.Count(answer, `"score"`) != 7 {
				t.Error(status, answer)
			}
		}
	})
	for range 4 {
		u.do(func() { f.commit(append(f.current(), f.file(50))...) })
		c.await("GET C", fmt.Sprintf(`"index_snapshot":%q`, f.history.Current))
	}
	c.await("GET /metrics", "segivf_table_scanned_files 0\n")

	u.do(func() {
		u.away = true
		f.commit(f.current()[:1]...)
	})
	if status, answer := c.do("POST C/points/count?consistency=all", "{}"); status != http.StatusServiceUnavailable {
		t.Error(status, answer)
	}
	if _, metrics := c.do("GET /metrics", ""); strings.Contains(metrics, "segivf_table_poll_failures_total 0\n") {
		t.Error("no failure was counted")
	}
	c.expect("POST C/points/count", "{}", `{"count":500}`)
	u.do(func() { u.away = false })
	c.await("GET C", `"points_count":300`)
}

func TestAServedTableRefusesWrites(t *testing.T) {
	f, tb := newFake(t, 36)
	f.commit(f.file(10))
	c := serve(t, tb, SearchOptions{}, points.Options{})
	for _, route := range []string{"PUT C/points", "POST C/points/delete", "PUT C/index", "DELETE C",
		"POST C/snapshots", "PUT /collections/other", "POST /collections/aliases", "POST C/snapshots/upload"} {
		status, answer := c.do(route, "{}")
		if status != http.StatusForbidden || !strings.Contains(answer, "is a table") {
			t.Error(route, status, answer)
		}
	}
	c.expect("GET /collections", "", `{"collections":[{"name":"c"}]}`)
	c.expect("GET /collections/other/exists", "", `{"exists":false}`)
	c.expect("GET /aliases", "", `{"aliases":[]}`)
	c.expect("GET C/snapshots", "", `[]`)
	for body, want := range map[string]string{`{"query":[1,2]}`: "dim", `{"query":[1],"using":"w"}`: "w"} {
		status, answer := c.do("POST C/points/query", body)
		if status != http.StatusBadRequest || !strings.Contains(answer, want) {
			t.Error(body, status, answer)
		}
	}
}
