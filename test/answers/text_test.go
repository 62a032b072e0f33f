package answers_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

var (
	textColumn    = segivf.Column{Kind: segivf.TextColumn}
	neutralColumn = segivf.Column{Kind: segivf.TextColumn, Language: "neutral"}
)

func withColumns(columns map[string]segivf.Column) segivf.Options {
	return segivf.Options{Columns: columns}
}

// putTexts adds documents whose ids and bodies alternate.
func (c *corpus) putTexts(pairs ...string) {
	c.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		c.put(segivf.Doc{ID: pair[0], Fields: map[string]any{"body": pair[1]}})
	}
}

// wantListed checks which documents a filter matches.
func (c *corpus) wantListed(f segivf.Filter, want ...string) {
	c.t.Helper()
	var ids []string
	for d, err := range c.Scroll(c.t.Context(), segivf.Scroll{Filter: f}) {
		c.ok(err)
		ids = append(ids, d.ID)
	}
	if !slices.Equal(ids, want) {
		c.errorf("the filter matches %q, want %q", ids, want)
	}
}

// sentence draws up to so many words, of which the first few are by far the commonest.
func sentence(random *rand.Rand, most int) string {
	words := make([]string, 1+random.IntN(most))
	for i := range words {
		words[i] = fmt.Sprint("w", int(math.Pow(200, random.Float64())))
	}
	return strings.Join(words, " ")
}

func idf(documents, with int) float64 {
	return math.Log(1 + (float64(documents-with)+0.5)/(float64(with)+0.5))
}

// addBM25 adds to the scores what a field of the live documents gets for each of some words, by the textbook.
func (c *corpus) addBM25(scores map[string]float64, field, query string, weight float64) {
	texts, length := map[string][]string{}, 0
	for id, d := range c.docs {
		if text, ok := d.Fields[field].(string); ok {
			texts[id] = strings.Fields(text)
			length += len(texts[id])
		}
	}
	for word := range strings.FieldsSeq(query) {
		counts := map[string]float64{}
		for id, words := range texts {
			for _, w := range words {
				if w == word {
					counts[id]++
				}
			}
		}
		for id, count := range counts {
			relative := float64(len(texts[id])*len(texts)) / float64(length)
			scores[id] += weight * idf(len(texts), len(counts)) * count * 2.2 / (count + 1.2*(0.25+0.75*relative))
		}
	}
}

// wantScores checks that a search gives the best of some scores, to within rounding.
func (c *corpus) wantScores(q segivf.Query, scores map[string]float64, tolerance float64) {
	c.t.Helper()
	hits, best := must(c.Search(c.t.Context(), q)), slices.Sorted(maps.Values(scores))
	if len(hits) != min(q.K, len(best)) {
		c.errorf("%+v found %d of %d matches", q, len(hits), len(best))
		return
	}
	for rank, h := range hits {
		want, matches := scores[h.ID]
		slack := tolerance * max(1, math.Abs(want))
		if !matches || math.Abs(float64(h.Score)-want) > slack || want < best[len(best)-1-rank]-2*slack {
			c.errorf("%+v gave %s with %v at rank %d; it should score %v, and that rank %v",
				q, h.ID, h.Score, rank, want, best[len(best)-1-rank])
			return
		}
	}
}

// churn writes, overwrites and deletes documents over several refreshes.
func (c *corpus) churn(random *rand.Rand, ids int, doc func(id string) segivf.Doc) {
	for range 4 {
		for range ids / 2 {
			c.put(doc(numberedID(random.IntN(ids))))
		}
		for range ids / 10 {
			c.remove(numberedID(random.IntN(ids)))
		}
		c.refresh()
	}
}

func TestTextScoresAreThoseOfTheLiveDocuments(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 1))
	c := newCorpus(t, withColumns(map[string]segivf.Column{"title": neutralColumn, "body": neutralColumn}))
	c.churn(random, 600, func(id string) segivf.Doc {
		d := segivf.Doc{ID: id, Fields: map[string]any{"n": random.IntN(3), "body": sentence(random, 30)}}
		if random.IntN(3) > 0 {
			d.Fields["title"] = sentence(random, 4)
		}
		return d
	})
	first := map[string][]segivf.Hit{}
	c.inEveryState(func() {
		random := rand.New(rand.NewPCG(17, 2))
		for i := range 30 {
			q := segivf.Query{Text: sentence(random, 4), K: oneOf(random, 1, 10, math.MaxInt)}
			scores := map[string]float64{}
			c.addBM25(scores, "body", q.Text, 1)
			if i%2 == 0 {
				q.TextColumns = map[string]float32{"body": 1, "title": 2.5}
				c.addBM25(scores, "title", q.Text, 2.5)
			} else {
				q.Column = "body"
			}
			if i%3 == 0 {
				q.Filter = segivf.Eq("n", 1)
				maps.DeleteFunc(scores, func(id string, _ float64) bool { return c.docs[id].Fields["n"] != 1 })
			}
			c.wantScores(q, scores, 1e-5)
			hits, key := c.search(q), fmt.Sprint(i)
			if _, seen := first[key]; !seen {
				first[key] = hits
			} else if !reflect.DeepEqual(hits, first[key]) {
				c.errorf("%q gives %v, and gave %v in other segments", q.Text, hits, first[key])
			}
		}
	})
}

func TestWaysToMatch(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{"body": textColumn}))
	c.putTexts(
		"a", "The connection was reset by the peer.",
		"b", "Peer reviews of connections",
		"c", "ERR_CONN_RESET in v1.2.3 is_not to_be",
		"d", "連接被對方重設")
	c.put(segivf.Doc{ID: "e", Fields: map[string]any{"body": []any{"a good peer", 7, []any{"reviewed twice"}}}},
		segivf.Doc{ID: "f", Fields: map[string]any{"body": 12}}, segivf.Doc{ID: "g"})
	c.inEveryState(func() {
		for _, want := range []struct {
			text  string
			match segivf.Match
			ids   string
		}{
			{"CONNECTED peers", segivf.AnyWord, "a b e"}, {"peer connection", segivf.AllWords, "a b"},
			{"peer review", segivf.AllWords, "b e"}, {"peer review", segivf.Phrase, "b"},
			{"reset by the peer", segivf.Phrase, "a"}, {"reset peer", segivf.Phrase, ""},
			{"v1.2.3", segivf.AnyWord, "c"}, {"err_conn_reset", segivf.AllWords, "c"}, {"對方", segivf.AnyWord, "d"},
			{`"peer -review" +(x*`, segivf.AnyWord, "a b e"}, {"12", segivf.AnyWord, ""},
			{"", segivf.AnyWord, ""}, {"the of", segivf.AllWords, ""}, {" ?\xff ", segivf.Phrase, ""},
			{`peer -connection`, segivf.Syntax, "e"}, {`reset "peer reviews`, segivf.Syntax, "b"},
			{`+reset peer +the`, segivf.Syntax, "a c"}, {`peer -"good peer" - ""`, segivf.Syntax, "a b"},
			{`-peer`, segivf.Syntax, ""}, {`peer -the`, segivf.Syntax, "a b e"},
			{"is_not", segivf.Phrase, "c"}, {"is_not to_be", segivf.Phrase, "c"}, {"to_be is_not", segivf.Phrase, ""},
			{`reset +is_not`, segivf.Syntax, "c"}, {`reset -is_not`, segivf.Syntax, "a"},
		} {
			ids := strings.Fields(hitIDs(c.search(segivf.Query{Text: want.text, Match: want.match, K: 10})))
			if slices.Sort(ids); strings.Join(ids, " ") != want.ids {
				c.errorf("%q under %d found %q, want %q", want.text, want.match, ids, want.ids)
			}
			if want.match != segivf.Syntax {
				c.wantListed(segivf.HasWords("body", want.text, want.match), strings.Fields(want.ids)...)
			}
		}
		c.wantListed(must(segivf.ParseFilter(`body MATCH 'peers' AND NOT "body" MATCH PHRASE 'peer review'`)), "a", "e")
		c.wantListed(must(segivf.ParseFilter(`body MATCH ANY 'good reset'`)), "a", "c", "e")
		c.wantListed(segivf.Not(segivf.HasVector("body")), "f", "g")
	})
}

func TestHighlightsAndTheSharesOfWords(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{
		"name": {Kind: segivf.TextColumn, Field: "authors.name", Language: "german"}, "a.b": textColumn,
	}))
	c.put(segivf.Doc{ID: "a", Fields: map[string]any{
		"a.b": "é houses", "authors": []any{map[string]any{"name": "Müller"}, map[string]any{"name": "die Häuser"}},
	}})
	c.refresh()
	var e segivf.Explanation
	hit := c.search(segivf.Query{Text: "Haus house", K: 1, WithHighlights: true, Explain: &e})[0]
	want := []segivf.Highlight{{Column: "a.b", Start: 3, End: 9}, {Column: "name", Value: 1, Start: 4, End: 11}}
	if !slices.Equal(hit.Highlights, want) {
		t.Errorf("the highlights are %v, want %v", hit.Highlights, want)
	}
	slices.SortFunc(hit.Shares, func(a, b segivf.Share) int { return cmp.Compare(a.Name, b.Name) })
	if s := hit.Shares; len(s) != 2 || s[0].Name != "a.b:hous" || s[1].Name != "name:haus" ||
		s[0].Score+s[1].Score != hit.Score || e.Plan != "postings" || e.Searches != 1 {
		t.Errorf("the score %v has the shares %+v, by %v", hit.Score, s, e)
	}
}

func TestWordsInBufferedRows(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{"body": textColumn}))
	c.putTexts("a", "old spam", "b", "old ham")
	c.refresh()
	c.putTexts("c", "new spams", "d", "new eggs")
	var b segivf.Batch
	b.DeleteWhere(segivf.HasWords("body", "spam", segivf.AnyWord))
	b.EditWhere(segivf.HasWords("body", "old ham", segivf.Phrase), func(fields map[string]any) error {
		fields["body"] = "more eggs"
		return nil
	})
	c.ok(c.Write(t.Context(), &b))
	c.refresh()
	c.wantHits(segivf.Query{Text: "eggs spam ham", K: 10}, "b d")
}

// A text column narrows the rows that HasPhrase reads, and must not change what it finds.
func TestHasPhraseIsTheSameWithATextColumn(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 3))
	pieces := []string{
		"run", "Running", "the", "a1", "s", "cafe", "café", "\u212a", "k", "東",
		"\u0301", "\u00ad", "\ufe0f", "\xff", "_",
		"-", ".", "'", " ", " ", " ", " ",
	}
	draw := func(most int) (text string) {
		for range 1 + random.IntN(most) {
			text += oneOf(random, pieces...)
		}
		return text
	}
	plain := newCorpus(t, segivf.Options{Create: true})
	indexed := newCorpus(t, withColumns(map[string]segivf.Column{"body": textColumn}))
	for i := range 1500 {
		d := segivf.Doc{ID: numberedID(i), Fields: map[string]any{"body": []any{draw(12), draw(3)}}}
		plain.put(d)
		if indexed.put(d); i%500 == 0 {
			indexed.refresh()
		}
	}
	plain.refresh()
	indexed.compact()
	found := 0
	for range 400 {
		phrase := draw(3)
		want := must(plain.Count(t.Context(), segivf.HasPhrase("body", phrase)))
		if got := must(indexed.Count(t.Context(), segivf.HasPhrase("body", phrase))); got != want {
			t.Errorf("%+q matches %d with the column, and %d without", phrase, got, want)
		}
		found += min(want, 1)
	}
	if found < 100 {
		t.Errorf("only %d phrases match anything", found)
	}
}

func TestTurkishCapitals(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{"body": {Kind: segivf.TextColumn, Language: "turkish"}}))
	c.putTexts("a", "KITAPLARI", "b", "kitapları")
	c.refresh()
	c.wantHits(segivf.Query{Text: "kitap", K: 10}, "a b")
	c.wantListed(segivf.HasPhrase("body", "kitaplari"), "a")
}

func TestAddingATextColumn(t *testing.T) {
	random, data := rand.New(rand.NewPCG(17, 4)), newCloud(t, 17, 24, 4, 0.3)
	c := newCorpus(t, segivf.Options{Dim: 24, NoCentre: true})
	doc := func(id string) segivf.Doc {
		return segivf.Doc{ID: id, Vector: data.draw(1)[0], Fields: map[string]any{"body": sentence(random, 10)}}
	}
	c.churn(random, 300, doc)
	c.ok(c.Commit(t.Context()))
	nearest := segivf.Query{Vector: data.draw(1)[0], K: 10, Exact: true}
	before, snapshot := c.search(nearest), must(c.Snapshot())
	defer snapshot.Close()
	words := segivf.Query{Text: "w1 w20", K: 10}
	check := func() {
		scores := map[string]float64{}
		c.addBM25(scores, "body", words.Text, 1)
		c.wantScores(words, scores, 1e-5)
	}

	c.ok(c.AddColumn(t.Context(), "body", neutralColumn))
	check()
	if after := c.search(nearest); !reflect.DeepEqual(after, before) {
		t.Errorf("the nearest were %v, and are %v", before, after)
	}
	_, err := snapshot.Search(t.Context(), words)
	wantInvalid(t, err, "no text column")
	c.ok(c.Rollback(t.Context()))
	_, err = c.Search(t.Context(), words)
	wantInvalid(t, err, "no text column")

	c.put(doc("written before, and flushed after"))
	c.ok(c.AddColumn(t.Context(), "body", neutralColumn))
	c.inEveryState(check)
}

func TestSparseVectors(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 5))
	draw := func(most int) (v segivf.SparseVector) {
		for _, i := range random.Perm(40)[:random.IntN(most)] {
			v.Indices = append(v.Indices, uint32(i)*110_000_000)
			v.Values = append(v.Values, float32(random.NormFloat64()))
		}
		return v
	}
	entries := func(v segivf.SparseVector) map[uint32]float32 {
		all := map[uint32]float32{}
		for i, index := range v.Indices {
			all[index] = v.Values[i]
		}
		return all
	}
	for _, withIDF := range []bool{false, true} {
		c := newCorpus(t, withColumns(map[string]segivf.Column{"s": {Kind: segivf.SparseColumn, IDF: withIDF}}))
		c.churn(random, 300, func(id string) segivf.Doc {
			d := segivf.Doc{ID: id, Sparse: map[string]segivf.SparseVector{}}
			if random.IntN(5) > 0 {
				d.Sparse["s"] = draw(8)
			}
			return d
		})
		c.inEveryState(func() {
			stored, with, documents := map[string]map[uint32]float32{}, map[uint32]int{}, 0
			for id, d := range c.docs {
				got := must(c.Get(t.Context(), id))
				stored[id] = entries(d.Sparse["s"])
				if len(got.Sparse) != len(d.Sparse) || !maps.Equal(entries(got.Sparse["s"]), stored[id]) {
					t.Fatalf("got %v, want %v", got, d)
				}
				documents += min(len(stored[id]), 1)
				for index := range stored[id] {
					with[index]++
				}
			}
			for range 10 {
				q, scores := segivf.Query{Sparse: draw(6), K: oneOf(random, 3, 1000)}, map[string]float64{}
				for index, x := range entries(q.Sparse) {
					weight := float64(x)
					if withIDF {
						weight *= idf(documents, with[index])
					}
					for id, v := range stored {
						if y, ok := v[index]; ok {
							scores[id] += weight * float64(y)
						}
					}
				}
				c.wantScores(q, scores, 1e-5)
			}
		})
	}
}

func TestSettingVectorsOfEveryKind(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{
		"": {Dim: 1, Metric: segivf.Dot}, "s": {Kind: segivf.SparseColumn},
		"m": {Kind: segivf.MultivectorColumn, Dim: 2},
	}))
	one := map[string]segivf.SparseVector{"s": {Indices: []uint32{1}, Values: []float32{2}}}
	several := map[string][][]float32{"m": {{1, 2}, {3, 4}}}
	c.put(segivf.Doc{ID: "a", Vector: []float32{1}, Sparse: one},
		segivf.Doc{ID: "b", Sparse: one, Multivectors: several})
	c.refresh()
	var b segivf.Batch
	b.SetVectorsOf(segivf.Doc{ID: "a", Multivectors: several})
	b.SetVectors("b", map[string][]float32{"": {5}, "s": nil})
	c.ok(c.Write(t.Context(), &b))
	c.inEveryState(func() {
		for _, want := range []segivf.Doc{
			{ID: "a", Vector: []float32{1}, Sparse: one, Multivectors: several},
			{ID: "b", Vector: []float32{5}, Multivectors: several},
		} {
			if got := must(c.Get(t.Context(), want.ID)); !reflect.DeepEqual(got, want) {
				c.errorf("got %+v, want %+v", got, want)
			}
		}
	})
}

func TestBadUsesOfKindsAreRefused(t *testing.T) {
	ctx := t.Context()
	columns := map[string]segivf.Column{
		"": {Dim: 1}, "body": textColumn, "s": {Kind: segivf.SparseColumn},
		"m": {Kind: segivf.MultivectorColumn, Dim: 2},
	}
	c := newCorpus(t, withColumns(columns))
	for mention, column := range map[string]segivf.Column{
		"klingon": {Kind: segivf.TextColumn, Language: "klingon"}, "a..b": {Kind: segivf.TextColumn, Field: "a..b"},
		"no Dim": {Kind: segivf.SparseColumn, Dim: 3}, "no IDF": {Dim: 3, IDF: true}, "unknown kind": {Kind: 9},
		"no Coarse": {Kind: segivf.MultivectorColumn, Dim: 2, NoCentre: true}, "no Field": {Dim: 2, Language: "dutch"},
	} {
		wantInvalid(t, c.AddColumn(ctx, "new", column), mention, `"new"`)
	}
	sparse := func(indices []uint32, values ...float32) map[string]segivf.SparseVector {
		return map[string]segivf.SparseVector{"s": {Indices: indices, Values: values}}
	}
	for mention, d := range map[string]segivf.Doc{
		"no vector": {}, "7 twice": {Sparse: sparse([]uint32{7, 7}, 1, 2)}, "1 values": {Sparse: sparse(nil, 1)},
		"NaN":           {Sparse: sparse([]uint32{1}, float32(math.NaN()))},
		"a text column": {Vectors: map[string][]float32{"body": {1}}},
		"not a sparse":  {Sparse: map[string]segivf.SparseVector{"m": {}}},
		"vector 1":      {Multivectors: map[string][][]float32{"m": {{1, 2}, {3}}}},
		"8193":          {Multivectors: map[string][][]float32{"m": slices.Repeat([][]float32{{1, 2}}, 8193)}},
	} {
		d.ID = "a"
		wantInvalid(t, c.Upsert(ctx, d), mention, "row 0")
	}
	loop := make([]segivf.Query, 1)
	loop[0].From = loop
	words := segivf.Query{Text: "a"}
	pages := []segivf.Query{{Offset: 1, From: []segivf.Query{{Offset: 1, Text: "a"}}}}
	for mention, q := range map[string]segivf.Query{
		"bytes": {Text: strings.Repeat(" ", 1<<20+1)}, "terms": {Text: strings.Repeat("ab ", 5000)},
		`"title"`: {Text: "a", TextColumns: map[string]float32{"title": 1}}, "Match": {Text: "a", Match: 9},
		"weight": {Text: "a", TextColumns: map[string]float32{"body": 0}}, "not a text": {Text: "a", Column: "s"},
		"not a dense": {Vector: []float32{1}, Column: "s"}, "0 vectors": {Multivector: [][]float32{}},
		"vector 0": {Multivector: [][]float32{{1}}}, "256": {From: loop},
		"NaN":             {Text: "a", Threshold: new(float32(math.NaN()))},
		"From[1]: Weight": {From: []segivf.Query{words, {Weight: -1}}},
		"K is -1":         {From: []segivf.Query{{Text: "a", K: -1}}},
		"an Offset":       {Offset: 1, From: pages},
		"just one":        {Vector: []float32{1}, Text: "a", From: []segivf.Query{words}},
		"excludes":        {Text: strings.Repeat("-ab ", 5000), Match: segivf.Syntax},
		"RankConstant":    {From: []segivf.Query{words}, RankConstant: -1},
		"a sparse column": {Text: "a", Filter: segivf.HasWords("s", "a", segivf.AnyWord)},
		"a phrase":        {Text: "a", Filter: segivf.HasWords("body", "a", segivf.Syntax)},
	} {
		q.K = 1
		_, err := c.Search(ctx, q)
		wantInvalid(t, err, mention)
	}

	stored := c.Columns()
	c.reopen(withColumns(stored))
	c.reopen(withColumns(columns))
	for mention, asked := range map[string]map[string]segivf.Column{
		"french": {"body": {Language: "french"}}, "a sparse one": {"": {Kind: segivf.SparseColumn}},
		"IDF": {"s": {IDF: true}}, "Dim 2": {"m": {Dim: 3}}, "no Dim": {"body": {Dim: 3}},
	} {
		_, err := segivf.Open(c.dir, segivf.Options{ReadOnly: true, Columns: asked})
		wantInvalid(t, err, mention)
	}
}
