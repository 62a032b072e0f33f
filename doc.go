// Package segivf is a vector search storage engine. An index is a directory of immutable segments,
// which a writer flushes and merges while searches go on.
//
//	ix, err := segivf.Open(dir, segivf.Options{Dim: 768, Metric: segivf.Cosine})
//	err = ix.Upsert(ctx, segivf.Doc{ID: "a", Vector: v, Fields: map[string]any{"lang": "en"}})
//	err = ix.Commit(ctx)
//	hits, err := ix.Search(ctx, segivf.Query{Vector: q, K: 10, Filter: segivf.Eq("lang", "en")})
//	err = ix.Close()
//
// Every write is an atomic [Batch]; [Index.Upsert] and [Index.Delete] are its short forms.
// [Index.Refresh] makes writes visible, and [Index.Commit] makes them durable too. After a crash,
// Open gives the last commit, whole. [Index.Rollback] returns to it.
//
// There is nothing to train or tune. A [Query] aims at a recall of 0.95, or at Query.Recall, and
// each search decides for itself how far to go for that. Merges run in the background.
//
// A [Filter] matches on a document's fields, with no schema to declare. A [Snapshot] is a fixed view
// to search, scroll or back up. An index opened with Options.ReadOnly follows another process's
// commits. One document may have several named vectors: see Options.Columns.
//
// A column of another [Kind] holds the words of a field, a sparse vector or a multivector. A Query
// with both a Vector and a Text is a hybrid search, and Query.From nests queries to fuse or rescore.
//
// Later releases add fields to structs, so name the fields in your literals.
package segivf
