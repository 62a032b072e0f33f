package lake

import (
	"slices"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/query"
)

// SearchOptions say which rows a Searcher searches.
type SearchOptions struct {
	// Column has the vectors. It may be "" if TextColumn isn't.
	Column string `json:"column"`
	// TextColumn has the strings that queries' texts search.
	TextColumn string `json:"text_column"`
	// Language is by default that of the text column's index, or english if it has none.
	Language string `json:"language"`
	// Metric is by default that of the column's index, or Cosine if it has none.
	Metric Metric `json:"metric,omitzero"`
	// Snapshot is the current one by default.
	Snapshot string `json:"snapshot"`
	// IDColumn gives hits their ids. The default is Iceberg's identifier field,
	// if there is just one, or Hudi's record key.
	IDColumn string `json:"id_column"`
	// Where is a filter over the table's columns, written as for segivf search.
	Where string `json:"where"`
	// Exact scans the table, and uses no shard.
	Exact bool `json:"exact"`
	// RequireIndex gives ErrNoIndex where a missing or damaged index would give
	// a scan. Files that are newer than the index are still scanned.
	RequireIndex bool `json:"require_index"`
	// SkipBadVectors has scans pass over the rows that IndexOptions' would, and count them.
	SkipBadVectors bool `json:"skip_bad_vectors"`
}

// Query is one search of a batch. With both a vector and a text it is a hybrid
// query. The fields mean what those of segivf.Query do.
type Query struct {
	Vector []float32
	Text   string
	Match  segivf.Match
	Fusion segivf.Fusion
	// Filter holds for this query alone, beside the Searcher's Where, and means
	// what that would. It can't have HasVector or HasWords.
	Filter segivf.Filter
}

func (q Query) internal() search.Query {
	return search.Query{Vector: q.Vector, Text: q.Text, Match: postings.Mode(q.Match), Fusion: query.Method(q.Fusion),
		Filter: filter.Unwrap(q.Filter)}
}

// QueryOptions tune one batch of queries. Zero values mean the defaults.
type QueryOptions struct {
	// K is the number of hits for each query, by default 10.
	K int
	// Recall is the share of the true neighbours to aim for, by default 0.95.
	Recall float64
	// Refine times K candidates from Int8 shards are reranked from the table. The default is 2.
	Refine int
	// MaxFiles makes a scan approximate: of the files that have a centroid, it
	// reads only that many for each query, the nearest.
	MaxFiles int
}

// Hit is a row of the table, and its exact score.
type Hit struct {
	// ID is the id column's value as text, or "" for null. Without an id
	// column it is the file's path, '#' and the position.
	ID string `json:"id"`
	// Score is cosine similarity, the dot product, or the L2 distance. For a
	// query with a text it is BM25, or the fused score.
	Score float32 `json:"score"`
	// File and Position locate the row. Positions count from 0.
	File     string `json:"file"`
	Position int64  `json:"position"`
}

// Method is how a search found its hits.
type Method string

// The methods.
const (
	ByIndex Method = "index"
	// ByIndexAndScan means that shards served only some of the files.
	ByIndexAndScan Method = "index+scan"
	ByScan         Method = "scan"
)

// SearchReport says what a search did.
type SearchReport struct {
	Method   Method `json:"method"`
	Snapshot string `json:"snapshot"`
	// IndexSnapshot is the snapshot whose generation served, or "" if none did.
	IndexSnapshot string `json:"index_snapshot"`
	// Shards counts those that some query visited, and ShardVisits adds up each query's.
	Shards       int `json:"shards"`
	ShardVisits  int `json:"shard_visits"`
	FilesScanned int `json:"files_scanned"`
	// FilesPruned were ruled out by their partitions or their centroids.
	FilesPruned int `json:"files_pruned"`
	// BadVectors counts the rows that scans skipped. Contents counts those that an index left out.
	BadVectors int64 `json:"bad_vectors,omitzero"`
	// Warnings say why an index, or a part of one, couldn't be used, and which
	// conditions of the filter can match no value of their column's type.
	Warnings []string `json:"warnings"`
}

// with returns the report of a plan once its parts have been probed.
func (r SearchReport) with(probes ...search.Probed) SearchReport {
	r.Warnings = slices.Clone(r.Warnings)
	scans := 0
	for _, p := range probes {
		r.Shards, r.FilesScanned, r.FilesPruned = r.Shards+p.Shards, r.FilesScanned+p.Scanned, r.FilesPruned+p.Pruned
		r.BadVectors, scans = r.BadVectors+p.Bad, scans+p.Scanned+p.Pruned
		r.Warnings = search.WithWarnings(r.Warnings, p.Warnings...)
		r.ShardVisits += p.Visits
	}
	switch {
	case r.Shards > 0 && scans > 0:
		r.Method = ByIndexAndScan
	case scans > 0 || r.IndexSnapshot == "":
		r.Method = ByScan
	default:
		r.Method = ByIndex
	}
	return r
}

// Answer is the result of a batch of queries.
type Answer struct {
	// Hits has a list for each query, best first.
	Hits [][]Hit `json:"hits"`
	// Fields is nil unless columns were asked for. Fields[q][i] has their values for Hits[q][i], by name.
	// A value is nil, a bool, an int64, a float32, a float64, a string, a json.Number for a decimal, a []any
	// for a list or a vector, or a map[string]any for a struct or a map. Dates, timestamps and UUIDs are
	// strings in their usual forms, other bytes are hexadecimal, and a time of day is a count of its unit.
	Fields [][]map[string]any `json:"fields,omitempty"`
	SearchReport
}

func answerOf(found [][]search.Hit, columns []table.Column, report SearchReport) Answer {
	a := Answer{Hits: make([][]Hit, len(found)), SearchReport: report}
	for q, list := range found {
		a.Hits[q] = make([]Hit, len(list))
		for rank, hit := range list {
			a.Hits[q][rank] = Hit{hit.ID, hit.Score, hit.File, hit.Position}
		}
		if len(columns) > 0 {
			a.Fields = append(a.Fields, fieldsOf(list, columns))
		}
	}
	return a
}

func fieldsOf(hits []search.Hit, columns []table.Column) []map[string]any {
	fields := make([]map[string]any, len(hits))
	for rank, hit := range hits {
		fields[rank] = make(map[string]any, len(columns))
		for i, c := range columns {
			fields[rank][c.Name] = hit.Values[i]
		}
	}
	return fields
}
