package server

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/segivf/segivf"
)

// aliasOfB is uuid5(NAMESPACE_URL, "segivf:doc-b"), by Python's uuid module.
const aliasOfB = `"2a3a9f77-71c8-5f39-bf9e-efaf2e283410"`

// madeByAProgram returns an open index with a checkpoint of its own, and ids of each kind.
func madeByAProgram(t *testing.T, dir string) *segivf.Index {
	t.Helper()
	index, err := segivf.Open(dir, segivf.Options{Dim: 2, Metric: segivf.Dot, Tenant: "who"})
	must(t, err)
	var b segivf.Batch
	for i, id := range []string{"7", "doc-b", "550e8400-e29b-41d4-a716-446655440000"} {
		b.Upsert(segivf.Doc{ID: id, Vector: []float32{float32(3 - i), 0}, Fields: map[string]any{"n": i}})
	}
	b.SetCheckpoint([]byte("offset 9"))
	must(t, errors.Join(index.Write(t.Context(), &b), index.Commit(t.Context())))
	return index
}

func TestAProgramsIndexIsACollection(t *testing.T) {
	dir := t.TempDir()
	const C, uuid = " /collections/My.index", `"550e8400-e29b-41d4-a716-446655440000"`
	index := madeByAProgram(t, filepath.Join(dir, "My.index"))
	f := openAt(t, dir, Options{})
	f.expect("GET /collections", "", `{"collections":[{"name":"My.index"}]}`)
	f.refuses("GET /collections/my.index", "", 404, "doesn't exist")
	f.expect("POST"+C+"/points/query", `{"query":7,"with_payload":true}`, `{"points":[{"id":`+aliasOfB+
		`,"version":0,"score":6.0,"payload":{"n":1,"segivf_id":"doc-b"}},{"id":`+uuid+
		`,"version":0,"score":3.0,"payload":{"n":2}}]}`)
	f.expect("POST"+C+"/points/scroll", `{"offset":7,"limit":1,"with_payload":false}`,
		`{"points":[{"id":7}],"next_page_offset":`+aliasOfB+`}`)
	f.expect("POST"+C+"/points/count", `{"filter":{"must":{"has_id":[7,8,`+aliasOfB+`]}}}`, `{"count":2}`)

	// The server follows the program for as long as that writes.
	f.refuses("POST"+C+"/points/delete", `{"points":[7]}`, 503, "another process")
	must(t, errors.Join(index.Delete(t.Context(), "7"), index.Close()))
	eventually(t, "it follows", func() bool { return f.ok("POST"+C+"/points/count", `{}`) == `{"count":2}` })
	index, err := segivf.Open(filepath.Join(dir, "My.index"), segivf.Options{}) // reading has taken no lock
	must(t, err)
	must(t, index.Close())

	f.ok("POST"+C+"/points/payload", `{"points":[`+aliasOfB+`],"payload":{"m":true}}`)
	f.ok("PUT"+C+"/points", `{"points":[{"id":12,"vector":[0,1]}]}`)
	f.ok("PATCH"+C, `{"metadata":{"model":"tiny"}}`)
	must(t, f.Close())
	openAt(t, dir, Options{ReadOnly: true}).refuses("GET"+C, "", 200, `"metadata":{"model":"tiny"}`)

	index, err = segivf.Open(filepath.Join(dir, "My.index"), segivf.Options{ReadOnly: true})
	must(t, err)
	defer index.Close()
	edited := segivf.And(segivf.IDs("doc-b"), segivf.Eq("m", true))
	n, err := index.Count(t.Context(), segivf.Or(segivf.IDs("12"), edited))
	if n != 2 || string(index.Checkpoint()) != "offset 9" || index.Tenant() != "who" {
		t.Errorf("%d match, %v; the checkpoint is %q and the tenant %q", n, err, index.Checkpoint(), index.Tenant())
	}
}

func TestAProgramsIndexAnswersAsItsCopyDoes(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	index, err := segivf.Open(filepath.Join(f.dir, "own"), segivf.Options{Dim: 2, Precision: segivf.Float32})
	must(t, err)
	must(t, errors.Join(index.Upsert(t.Context(),
		segivf.Doc{ID: "1", Vector: []float32{100, 0}}, segivf.Doc{ID: "2", Vector: []float32{0, 1}},
		segivf.Doc{ID: "doc-b", Vector: []float32{0, 8}}), index.Close()))
	f.ok("PUT C", `{"vectors":{"size":2,"distance":"Cosine"}}`)
	f.ok("PUT C/points", `{"points":[{"id":1,"vector":[100,0]},{"id":2,"vector":[0,1]},
		{"id":`+aliasOfB+`,"vector":[0,8]}]}`)
	bodies := []string{`{"query":{"recommend":{"positive":[1,2]}}}`}
	for _, part := range []string{"0", "1", "2", "3"} {
		bodies = append(bodies, `{"filter":{"must":{"slice":{"total":4,"index":`+part+`}}}}`)
	}
	for _, body := range bodies {
		f.expect("POST /collections/own/points/query", body, f.ok("POST C/points/query", body))
	}
}

func TestSomeonesOwnFilesAreNotDeletedWithAnIndex(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	must(t, madeByAProgram(t, filepath.Join(f.dir, "c")).Close())
	notes := filepath.Join(f.dir, "c", "notes.txt")
	must(t, os.WriteFile(notes, nil, 0o666))
	f.refuses("DELETE C", "", 409, "notes.txt")
	must(t, os.Remove(notes))
	f.expect("DELETE C", "", "true")
	f.expect("GET /collections", "", `{"collections":[]}`)
}

func TestTheDirectoryMayBeOneIndex(t *testing.T) {
	parent := t.TempDir()
	must(t, madeByAProgram(t, filepath.Join(parent, "c")).Close())
	must(t, madeByAProgram(t, filepath.Join(parent, "beside")).Close())
	must(t, madeByAProgram(t, filepath.Join(parent, "c", "within")).Close())
	t.Chdir(filepath.Join(parent, "c"))
	f := openAt(t, ".", Options{})
	f.expect("GET /collections", "", `{"collections":[{"name":"c"}]}`)
	f.ok("POST C/points/delete", `{"points":[`+aliasOfB+`]}`)
	f.expect("POST C/points/count", `{}`, `{"count":2}`)
	f.ok("POST C/snapshots", "")
	f.refuses("GET /collections/beside", "", 404, "doesn't exist")
	f.refuses("GET /collections/within", "", 404, "doesn't exist")
	f.refuses("PUT /collections/d", lineConfig, 403, "the one index")
	f.refuses("DELETE C", "", 403, "the one index")
	if _, err := Open(".", Options{}); !errors.Is(err, segivf.ErrLocked) {
		t.Errorf("a second writer: %v", err)
	}
}

func TestAnIndexAddedToAServersDirectoryHidesNoCollection(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", lineConfig)
	must(t, f.Close())
	must(t, madeByAProgram(t, f.dir).Close())
	openAt(t, f.dir, Options{}).expect("GET /collections", "", `{"collections":[{"name":"c"}]}`)
}
