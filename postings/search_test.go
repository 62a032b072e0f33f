package postings

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf/text"
)

// question is a random query, in a form that the tests can answer by themselves.
type question struct {
	mode    Mode
	words   []string
	weights []float32 // by field
	vector  map[uint32]float32
	idf     bool
}

func randomQuestion(r *rand.Rand, signed bool) question {
	if r.IntN(4) == 0 {
		return question{vector: randomVector(r, 1+r.IntN(40), signed), idf: r.IntN(2) == 0}
	}
	q := question{mode: Mode(r.IntN(3)), words: randomWords(r, 1+r.IntN(3)), weights: []float32{1, 2.5}[:1+r.IntN(2)]}
	if q.mode == Any && r.IntN(3) == 0 {
		q.words = randomWords(r, 20)
	}
	return q
}

func (q question) over(t testing.TB, segments []*testSegment, allowed func(*record) bool) (*Searcher, error) {
	terms, weights := split(q.vector)
	query, err := SparseQuery(terms, weights, q.idf)
	from, to := 2, 3
	if q.vector == nil {
		var fields []Field
		for _, weight := range q.weights {
			fields = append(fields, Field{analyzer(t, text.Neutral), weight})
		}
		query, err = TextQuery(strings.Join(q.words, " "), q.mode, fields...)
		from, to = 0, len(fields)
	}
	ok(t, err)
	var parts []Part
	for _, s := range segments {
		p := s.part(from, to)
		if allowed != nil {
			p.Allowed = s.where(allowed)
		}
		parts = append(parts, p)
	}
	return query.Over(context.Background(), parts)
}

func inverseFrequency(documents, having int) float64 {
	return math.Log(1 + (float64(documents-having)+0.5)/(float64(having)+0.5))
}

func occurrences(words, phrase []string) (n int) {
	for i := 0; i+len(phrase) <= len(words); i++ {
		if words[i] == phrase[0] && slices.Equal(words[i:i+len(phrase)], phrase) {
			n++
		}
	}
	return n
}

// answer scores every record from the definitions.
func (q question) answer(records []*record) map[*record]float64 {
	scores := map[*record]float64{}
	count := func(has func(*record) bool) (n int) {
		for _, rec := range records {
			if has(rec) {
				n++
			}
		}
		return n
	}
	vectors := count(func(rec *record) bool { return len(rec.vector) > 0 })
	for term, weight := range q.vector {
		factor := float64(weight)
		if q.idf {
			having := count(func(rec *record) bool { _, has := rec.vector[term]; return has })
			factor *= inverseFrequency(vectors, having)
		}
		for _, rec := range records {
			if value, has := rec.vector[term]; has {
				scores[rec] += factor * float64(value)
			}
		}
	}
	units := slices.Collect(slices.Chunk(q.words, 1))
	if q.mode == Phrase {
		units = [][]string{q.words}
	}
	for field, weight := range q.weights {
		documents, length := count(func(rec *record) bool { return len(rec.words[field]) > 0 }), 0
		for _, rec := range records {
			length += len(rec.words[field])
		}
		for _, unit := range units {
			idf := 0.0
			for _, word := range unit {
				having := count(func(rec *record) bool { return slices.Contains(rec.words[field], word) })
				idf += inverseFrequency(documents, having)
			}
			for _, rec := range records {
				if tf := float64(occurrences(rec.words[field], unit)); tf > 0 {
					relative := float64(len(rec.words[field])*documents) / float64(length)
					scores[rec] += float64(weight) * idf * tf * 2.2 / (tf + 1.2*(0.25+0.75*relative))
				}
			}
		}
	}
	for rec := range scores {
		for _, word := range q.words {
			has := func(words []string) bool { return slices.Contains(words, word) }
			if q.mode == All && !slices.ContainsFunc(rec.words[:len(q.weights)], has) {
				delete(scores, rec)
			}
		}
	}
	return scores
}

type scored struct {
	*record
	score float32
}

func resolve(segments []*testSegment, hits []Hit) (list []scored) {
	for _, hit := range hits {
		list = append(list, scored{segments[hit.Part].records[hit.Row], hit.Score})
	}
	return list
}

// scoreAll ranks every row with Score, and checks that Matches agrees.
func scoreAll(t *testing.T, s *Searcher, segments []*testSegment) (all []scored) {
	for part, segment := range segments {
		rows := make([]uint32, len(segment.records))
		for i := range rows {
			rows[i] = uint32(i)
		}
		hits, err := s.Score(part, rows)
		ok(t, err)
		matches, err := s.Matches(t.Context(), part)
		ok(t, err)
		if matches.Count() != len(hits) || slices.ContainsFunc(hits, func(h Hit) bool { return !matches.Has(h.Row) }) {
			t.Fatalf("%d rows match, but %d have scores", matches.Count(), len(hits))
		}
		all = append(all, resolve(segments, hits)...)
	}
	slices.SortFunc(all, func(x, y scored) int {
		return cmp.Or(cmp.Compare(y.score, x.score), bytes.Compare(x.id, y.id))
	})
	return all
}

// scatter deals records into segments of unlike sizes, and marks those that are not live.
func scatter(t *testing.T, r *rand.Rand, records []*record, live map[*record]bool) (segments []*testSegment) {
	dealt := make([][]*record, 4)
	for i, rec := range records {
		to := min(r.IntN(12), 2)
		if i < len(records)/8 {
			to = 3
		}
		dealt[to] = append(dealt[to], rec)
	}
	for i, some := range dealt {
		s := segmentOf(t, some)
		s.live = Except(s.where(func(rec *record) bool { return !live[rec] }))
		if i%2 == 1 {
			s.live = Only(s.where(func(rec *record) bool { return live[rec] }))
		}
		segments = append(segments, s)
	}
	return segments
}

// The top k are those of scoring every row, the scores are those of the definitions, and neither changes by a bit
// with how the rows fall into segments or with which deleted rows are still there.
func TestSearchAgreesWithScoringEveryRow(t *testing.T) {
	for seed, size := range []int{30, 700, 20_000, 11_000} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if testing.Short() && seed == 2 {
				t.Skip("long")
			}
			r, signed := rand.New(rand.NewPCG(uint64(seed), 1)), seed%2 == 1
			records := randomRecords(t, r, size, signed)
			kept := slices.DeleteFunc(slices.Clone(records), func(*record) bool { return r.IntN(5) == 0 })
			live := map[*record]bool{}
			for _, rec := range kept {
				live[rec] = true
			}
			layouts := [][]*testSegment{{segmentOf(t, kept)}, scatter(t, r, records, live)}
			questions := 200
			if testing.Short() || size > 1000 {
				questions = 40
			}
			for range questions {
				checkQuestion(t, r, randomQuestion(r, signed), kept, layouts)
			}
		})
	}
}

func checkQuestion(t *testing.T, r *rand.Rand, q question, kept []*record, layouts [][]*testSegment) {
	allowed := []func(*record) bool{
		nil, nil,
		func(rec *record) bool { return rec.id[5]%2 == 0 },
		func(rec *record) bool { return string(rec.id[4:]) == "17" },
	}[r.IntN(4)]
	want := q.answer(kept)
	for rec := range want {
		if allowed != nil && !allowed(rec) {
			delete(want, rec)
		}
	}
	if len(q.weights) == 1 && allowed == nil {
		checkValues(t, q, kept[:min(len(kept), 300)], want)
	}
	var first []scored
	for layout, segments := range layouts {
		s, err := q.over(t, segments, allowed)
		ok(t, err)
		all := scoreAll(t, s, segments)
		if layout == 0 {
			first = all
		}
		if len(all) != len(want) || !slices.Equal(all, first) {
			t.Fatalf("%+v: layout %d has %d matches, want %d with the same scores", q, layout, len(all), len(want))
		}
		for _, hit := range all {
			if score, has := want[hit.record]; !has || math.Abs(score-float64(hit.score)) > 1e-5*(1+math.Abs(score)) {
				t.Fatalf("%+v: %s scores %v, want %v", q, hit.id, hit.score, score)
			}
		}
		for _, k := range []int{1, 10, 300} {
			hits, err := s.Top(t.Context(), k)
			ok(t, err)
			if !slices.Equal(resolve(segments, hits), all[:min(k, len(all))]) {
				t.Fatalf("%+v: layout %d has the wrong top %d", q, layout, k)
			}
			if len(hits) > 0 {
				checkShares(t, s, hits[len(hits)-1])
			}
		}
		s.Close()
	}
}

func checkValues(t *testing.T, q question, records []*record, want map[*record]float64) {
	query, err := TextQuery(strings.Join(q.words, " "), q.mode, Field{analyzer(t, text.Neutral), 1})
	ok(t, err)
	for _, rec := range records {
		if _, matches := want[rec]; query.MatchesValues(0, []byte(strings.Join(rec.words[0], " "))) != matches {
			t.Fatalf("%+v: MatchesValues is wrong for %v", q, rec.words[0])
		}
	}
}

func checkShares(t *testing.T, s *Searcher, hit Hit) {
	shares, err := s.Explain(hit.Part, hit.Row)
	ok(t, err)
	sum := float32(0)
	for _, share := range shares {
		sum += share.Score
	}
	if sum != hit.Score || len(shares) == 0 {
		t.Fatalf("the shares %v do not make %v", shares, hit.Score)
	}
}
