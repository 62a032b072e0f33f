package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/text"
)

// Text times queries for any of the words, all of them and the phrase, for each group of queries.
func (r Runner) Text(ctx context.Context, t *Texts, language string, most int, peers [][]string) (*Race, error) {
	race := &Race{Title: "Text search", Data: t.folder}
	modes := []struct {
		name  string
		match segivf.Match
	}{{"any", segivf.AnyWord}, {"all", segivf.AllWords}, {"phrase", segivf.Phrase}}
	for first, end := 0, 0; first < len(t.queries); first = end {
		group := t.queries[first].Group
		for end < len(t.queries) && t.queries[end].Group == group {
			end++
		}
		for _, mode := range modes {
			lap := Lap{Name: strings.TrimPrefix(group+", "+mode.name, ", "), mode: mode.name, first: first}
			for _, p := range t.queries[first:min(end, first+most)] {
				lap.queries = append(lap.queries, segivf.Query{Text: p.Text, Match: mode.match, K: raceK})
			}
			race.Laps = append(race.Laps, lap)
		}
	}
	docs, options := t.docs(language, false)
	err := race.run(ctx, r, docs, options, peers)
	if err == nil {
		race.Engines[0].PostingsBytes, err = t.postingsBytes(ctx, language)
	}
	return race, err
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// postingsBytes writes the corpus's postings once more, since an index doesn't tell the sizes of its parts.
func (t *Texts) postingsBytes(ctx context.Context, language string) (int64, error) {
	analyzer, err := text.NewAnalyzer(language)
	if err != nil {
		return 0, err
	}
	var size byteCounter
	err = postings.Write(ctx, &size, postings.Job{
		Kind: postings.Text, Rows: len(t.corpus), Memory: math.MaxInt32,
		Document: func(row int) []byte { return postings.AppendText(nil, analyzer, []byte(t.corpus[row].Text)) },
		Alloc:    func(size int64) ([]byte, error) { return make([]byte, size), nil },
	})
	return int64(size), err
}

// retrievals are the ways to search for a query that has a text and a vector.
var retrievals = []struct {
	name  string
	query func(passage) segivf.Query
}{
	{"text", func(p passage) segivf.Query { return segivf.Query{Text: p.Text, K: raceK} }},
	{"dense", func(p passage) segivf.Query { return segivf.Query{Vector: p.vector, K: raceK} }},
	{"hybrid", func(p passage) segivf.Query { return segivf.Query{Text: p.Text, Vector: p.vector, K: raceK} }},
}

// Hybrid times default queries by text, by vector and by both.
func (r Runner) Hybrid(ctx context.Context, t *Texts, language string, most int, peers [][]string) (*Race, error) {
	if !t.hasVectors() {
		return nil, fmt.Errorf("%s lacks base.fbin or queries.fbin", t.folder)
	}
	race := &Race{Title: "Hybrid search", Data: t.folder}
	for _, way := range retrievals {
		lap := Lap{Name: way.name, mode: way.name}
		for _, p := range t.queries[:min(most, len(t.queries))] {
			lap.queries = append(lap.queries, way.query(p))
		}
		race.Laps = append(race.Laps, lap)
	}
	docs, options := t.docs(language, true)
	if err := race.run(ctx, r, docs, options, peers); err != nil {
		return nil, err
	}
	micros := func(lap int) float64 { return race.Laps[lap].Times[0].Micros }
	race.notes = []string{fmt.Sprintf("segivf's hybrid query takes %.2f times the sum of its parts.",
		ratio(micros(2), micros(0)+micros(1)))}
	return race, nil
}

// Relevance is how well default queries rank the documents that people judged.
type Relevance struct {
	Machine Machine            `json:"machine"`
	Data    string             `json:"data"`
	Queries int                `json:"queries"`
	NDCG    map[string]float64 `json:"ndcg_at_10"` // by text, and with vectors also dense and hybrid
}

// Relevance measures nDCG@10 over the queries that have a relevant document.
func (r Runner) Relevance(ctx context.Context, t *Texts, language string, most int) (_ *Relevance, err error) {
	grades, err := t.judgements()
	if err != nil {
		return nil, err
	}
	judged := slices.DeleteFunc(slices.Clone(t.queries), func(p passage) bool { return grades[p.ID] == nil })
	if len(judged) == 0 {
		return nil, errors.New("no query has a relevant document")
	}
	judged = judged[:min(most, len(judged))]
	docs, options := t.docs(language, t.hasVectors())
	ix, err := r.loadDocs(ctx, docs, options)
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)
	result := &Relevance{Machine: thisMachine(), Data: t.folder, Queries: len(judged), NDCG: map[string]float64{}}
	ways := retrievals
	if !t.hasVectors() {
		ways = ways[:1]
	}
	for _, way := range ways {
		for _, p := range judged {
			hits, err := ix.Search(ctx, way.query(p))
			if err != nil {
				return nil, fmt.Errorf("query %s: %w", p.ID, err)
			}
			var found []float64
			for _, row := range rowsOf(hits) {
				found = append(found, grades[p.ID][t.corpus[row].ID])
			}
			ideal := slices.Sorted(maps.Values(grades[p.ID]))
			slices.Reverse(ideal)
			result.NDCG[way.name] += discountedGain(found) / discountedGain(ideal) / float64(len(judged))
		}
	}
	return result, nil
}

// discountedGain is that of the first ten grades, as trec_eval has it.
func discountedGain(grades []float64) (gain float64) {
	for rank, grade := range grades[:min(len(grades), raceK)] {
		gain += grade / math.Log2(float64(rank+2))
	}
	return gain
}

// Page lays out the result.
func (r *Relevance) Page() report.Page {
	table := newTable("", "Query", "nDCG@10")
	for _, way := range retrievals[:len(r.NDCG)] {
		table.Add(way.name, share(r.NDCG[way.name]))
	}
	notes := []string{fmt.Sprintf("%d judged queries.", r.Queries)}
	return page("Relevance", r.Machine, report.Section{Title: r.Data, Notes: notes, Tables: []report.Table{table}})
}
