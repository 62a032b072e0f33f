package lake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"io/fs"
	"math"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/segivf/segivf/lake/internal/graph"
	"github.com/segivf/segivf/lake/internal/storage"
)

// frozen has a folder for each version of the format, as make freeze-lake wrote it.
const frozen = "testdata/frozen/"

// frozenIndex tells a version's indexes apart. A Metric of 0 is that of the only one.
type frozenIndex struct {
	Column  string
	Metric  Metric
	SkipBad bool
	// Text is what a text index is searched for.
	Text string
}

// frozenCase is an entry of answers.json.
type frozenCase struct {
	frozenIndex
	Format, Snapshot, Where string
	Method                  Method
	Query                   []float32
	// Rows counts every row that matches, and IDs and Scores are of the nearest.
	Rows   int
	IDs    []string
	Scores []float64
}

// frozenCases returns those of the first version, as thaw does its tables.
func frozenCases(t *testing.T, format string) []frozenCase { return casesOfVersion(t, "v1", format) }

func casesOfVersion(t *testing.T, version, format string) (cases []frozenCase) {
	data, err := os.ReadFile(frozen + version + "/answers.json")
	must(t, err)
	must(t, json.Unmarshal(data, &cases))
	for i := range cases {
		cases[i].Column = cmp.Or(cases[i].Column, "emb")
	}
	return slices.DeleteFunc(cases, func(c frozenCase) bool { return c.Format != format })
}

// emptyBucket starts an S3 server, and returns the properties that reach it.
func emptyBucket(t *testing.T) map[string]string {
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	server := httptest.NewServer(gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server())
	t.Cleanup(server.Close)
	return map[string]string{"s3.endpoint": server.URL, "s3.access-key-id": "key", "s3.secret-access-key": "secret"}
}

func thaw(t *testing.T) map[string]Config { return thawVersion(t, "v1") }

// thawVersion copies the frozen tables and their store to where their files say that they are.
// Every version indexes the first one's Hudi table.
func thawVersion(t *testing.T, version string) map[string]Config {
	properties := emptyBucket(t)
	files := storage.New(properties)
	for _, part := range []string{version + "/bucket/iceberg", version + "/bucket/store", "v1/bucket/hudi"} {
		folder := os.DirFS(frozen + part)
		must(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(folder, name)
			if err != nil {
				return err
			}
			return files.Put(t.Context(), "s3://frozen/"+path.Join(path.Base(part), name), bytes.NewReader(data))
		}))
	}
	catalog := filepath.Join(t.TempDir(), "catalog.db")
	data, err := os.ReadFile(frozen + version + "/catalog.db")
	must(t, err)
	must(t, os.WriteFile(catalog, data, 0o600))
	return map[string]Config{
		"iceberg": {Table: "db.docs", Catalog: "sqlite:///" + catalog, Store: "s3://frozen/store",
			Properties: properties, CacheBytes: -1},
		"hudi": {Format: "hudi", Table: "s3://frozen/hudi", Store: "s3://frozen/store", Properties: properties,
			CacheBytes: -1},
	}
}

func (c frozenCase) open(t *testing.T, tb *Table, exact bool) *Searcher {
	t.Helper()
	o := SearchOptions{Column: c.Column, Metric: c.Metric, IDColumn: "id", Snapshot: c.Snapshot, Where: c.Where,
		Exact: exact, RequireIndex: true, SkipBadVectors: c.SkipBad}
	if c.Text != "" {
		o.Column, o.TextColumn = "", c.Column
	}
	s, err := tb.Searcher(t.Context(), o)
	must(t, err)
	return s
}

// nearest holds a search to the recorded hits.
func (c frozenCase) nearest(t *testing.T, s *Searcher, recall float64) SearchReport {
	t.Helper()
	found, err := s.Find(t.Context(), []Query{{Vector: c.Query, Text: c.Text}},
		QueryOptions{K: len(c.IDs), Recall: recall})
	must(t, err)
	if len(found.Hits[0]) != len(c.IDs) {
		t.Fatalf("%+v: the hits are %v", c, found.Hits[0])
	}
	for rank, hit := range found.Hits[0] {
		if hit.ID != c.IDs[rank] || math.Abs(float64(hit.Score)-c.Scores[rank]) > 1e-5 {
			t.Errorf("%+v: hit %d is %+v", c, rank, hit)
		}
	}
	return found.SearchReport
}

// check returns the method that found the right answer.
func (c frozenCase) check(t *testing.T, tb *Table, exact bool) Method {
	t.Helper()
	s := c.open(t, tb, exact)
	defer s.Close()
	all, err := s.Find(t.Context(), []Query{{Vector: c.Query, Text: c.Text}}, QueryOptions{K: math.MaxInt})
	must(t, err)
	if len(all.Hits[0]) != c.Rows || len(all.Warnings) > 0 {
		t.Fatalf("%+v: %d rows, with the warnings %q", c, len(all.Hits[0]), all.Warnings)
	}
	c.nearest(t, s, 1)
	return all.Method
}

// refresh indexes the last snapshot, which adds a file and leaves over a fifth of the frozen rows dead.
func (i frozenIndex) refresh(t *testing.T, tb *Table) {
	o := IndexOptions{Column: i.Column, Metric: i.Metric, SkipBadVectors: i.SkipBad, Verify: true}
	if i.Text != "" {
		o.Kind = KindText
	}
	r, err := tb.Index(t.Context(), o)
	// Only an index of regions has several shards to copy.
	merged := r.ShardsMerged == 1 || r.ShardsMerged > 1 && r.Shards > 3
	if err != nil || r.Outcome != Refreshed || r.FilesRead != 1 || !merged || len(r.Warnings) > 0 {
		t.Fatalf("a refresh of %+v: %+v, %v", i, r, err)
	}
}

func openFrozen(t *testing.T, config Config) *Table {
	tb, err := Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, tb.Close()) })
	return tb
}

// A failure here means that released files can no longer be read. Mend the code, not testdata.
func TestReleasedGenerationsStillServe(t *testing.T) {
	for _, folder := range glob(t, frozen, "v*") {
		version := filepath.Base(folder)
		for format, config := range thawVersion(t, version) {
			t.Run(version+"/"+format, func(t *testing.T) {
				checkReleased(t, openFrozen(t, config), casesOfVersion(t, version, format))
			})
		}
	}
}

func checkReleased(t *testing.T, tb *Table, cases []frozenCase) {
	if removed, err := tb.GC(t.Context(), GCOptions{Grace: -1}); err != nil || removed != (Removed{}) {
		t.Fatalf("gc removed %+v, %v", removed, err)
	}
	var methods []string
	indexes := map[frozenIndex]bool{}
	for _, c := range cases {
		if method := c.check(t, tb, false); method != c.Method {
			t.Errorf("%+v: the method was %s", c, method)
		}
		c.check(t, tb, true) // This goes by the file centroids.
		methods, indexes[c.frozenIndex] = append(methods, string(c.Method)), true
	}
	if !strings.Contains(strings.Join(methods, " "), "index index+scan") {
		t.Fatalf("the cases have the methods %q, and not a fresh index and then a stale one", methods)
	}
	for index := range indexes {
		index.refresh(t, tb)
	}
	for _, c := range cases {
		if c.check(t, tb, false) != ByIndex {
			t.Errorf("%+v: no index served after a refresh", c)
		}
	}
}

// These are the parts of the second version that a search for a recall of 1 can do without.
func TestReleasedZonesLinksAndNamesAreStillRead(t *testing.T) {
	tb := openFrozen(t, thawVersion(t, "v2")["iceberg"])
	cases := casesOfVersion(t, "v2", "iceberg")
	c := cases[slices.IndexFunc(cases, func(c frozenCase) bool { return c.Metric == L2 })]
	s := c.open(t, tb, false)
	defer s.Close()
	if r := c.nearest(t, s, 0.95); r.Shards >= 7 {
		t.Errorf("the zones ruled out none of 7 regions: %+v", r)
	}

	statuses, err := tb.Status(t.Context(), Selection{Column: "flawed"})
	if err != nil || statuses[0].BadVectors != 3 {
		t.Errorf("the skipped vectors: %+v, %v", statuses, err)
	}

	name := definition{Name: "by_distance"}
	_, named, err := tb.existing(t.Context(), statement{definition: name, Columns: []string{"emb"}})
	if err != nil || named.Column != "emb" || named.Metric != L2 {
		t.Errorf("the named index is %+v, %v", named, err)
	}

	// These graphs are too small for a search to walk. An insert of no rows reads every link, and writes it again.
	state, err := tb.state(t.Context())
	must(t, err)
	found, err := tb.nearest(t.Context(), state, "3-dot", state.Current)
	must(t, err)
	schema, err := found.Schema()
	must(t, err)
	links, vectors := tb.store("3-dot").GraphBlobs(t.Context(), found.Shards[0])
	b := graph.NewBuilder(schema.Columns[0].Codec, links.Rows)
	must(t, b.Load(links, vectors, 0))
	must(t, b.Link(t.Context()))
	if sums, err := b.WriteLinks(io.Discard); err != nil || sums != links.Sums || len(vectors) != 2 {
		t.Errorf("the links of %d blobs of vectors have the sums %v, not %v: %v", len(vectors), sums, links.Sums, err)
	}
}

func TestAReleasedShardIsSortedIntoRegions(t *testing.T) {
	tb := openFrozen(t, thaw(t)["iceberg"])
	r, err := tb.Index(t.Context(), IndexOptions{Column: "emb", ShardRows: 100, Regions: RegionsByTable})
	if err != nil || r.FilesRead != 1 || r.ShardsMerged == 0 || r.ShardsWritten < 4 || r.Shards != r.ShardsWritten {
		t.Fatalf("a refresh: %+v, %v", r, err)
	}
	for _, c := range frozenCases(t, "iceberg") {
		if c.check(t, tb, false) != ByIndex {
			t.Errorf("%+v: no index served after a refresh", c)
		}
	}
}
