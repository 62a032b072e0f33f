package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/segivf/segivf"
)

// A client's settings for an index that a program made lie in its manifest, and not in its checkpoint.
const anyIndexContents = `
PUT /collections/notes/index {"field_name":"body","field_schema":{"type":"text","tokenizer":"prefix"}}
PATCH /collections/notes {"metadata":{"edition":1},"recall":0.99}`

// Clients keep the UUIDs that stand for such an index's ids.
const anyIndexRequests = `
GET /collections/notes
POST /collections/notes/points/scroll {"with_vector":true}
POST /collections/notes/points/count {"filter":{"must":[{"key":"body","match":{"text":"conn"}}]}}
POST /collections/notes/points/query {"query":{"text":"resetting","model":"qdrant/bm25"},"using":"body"}
PUT /collections/notes/points {"points":[{"id":7,"vector":[1,1],"payload":{"body":"Disk full"}}]}
POST /collections/notes/points/query {"query":[1,2]}`

// freezeAnyIndex writes a server's directory whose one collection the library made.
func freezeAnyIndex(dir string) error {
	columns := map[string]segivf.Column{"body": {Kind: segivf.TextColumn}}
	ix, err := segivf.Open(filepath.Join(dir, "notes"), segivf.Options{Dim: 2, Columns: columns})
	if err != nil {
		return err
	}
	var b segivf.Batch
	b.Upsert(
		segivf.Doc{ID: "doc-1", Vector: []float32{3, 4}, Fields: map[string]any{"body": "Connection reset by peer"}},
		segivf.Doc{ID: "42", Vector: []float32{1, 0}, Fields: map[string]any{"body": "No such host"}},
		segivf.Doc{ID: "007", Vector: []float32{0, 2}})
	b.SetCheckpoint([]byte("the program's own"))
	if err := errors.Join(ix.Write(context.Background(), &b), ix.Close()); err != nil {
		return err
	}
	if _, err := converse(directory(dir), lines(anyIndexContents)); err != nil {
		return err
	}
	return record(dir, directory, lines(anyIndexRequests))
}
