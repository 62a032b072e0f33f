package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// A soakModel knows what the soak's collection must hold. Its writes come from one goroutine, and are numbered as
// steps from 1. A point's vector and text follow from its id and the step that wrote it.
type soakModel struct {
	data  *Data
	churn *churn
	sent  int // the last step

	mu           sync.Mutex
	points       []soakPoint // by id
	acknowledged int         // the last step
}

type soakPoint struct {
	step int // that last wrote or deleted it
	live bool
}

// A soakWrite upserts or deletes some points, whole or not at all.
type soakWrite struct {
	step    int
	ids     []int
	deletes bool
}

const (
	soakGroups     = 10 // values of the field that filters match
	soakVocabulary = 20_000
	soakWords      = 30 // of a text, besides the one that no other has
)

func newSoakModel(d *Data) *soakModel {
	return &soakModel{
		data: d, points: make([]soakPoint, d.Rows),
		churn: &churn{rows: sequence(d.Rows), live: d.Rows * 3 / 4, random: rand.New(rand.NewPCG(1, 1))},
	}
}

func (m *soakModel) vector(id, step int, room []float32) []float32 {
	return m.data.vector(rand.New(rand.NewPCG(uint64(id), uint64(step))).IntN(m.data.Rows), room)
}

// soakWord spells a number in letters that no stemmer changes.
func soakWord(n int) string {
	const letters = "bcfghjkmnpqrtvwxz"
	word := []byte{'q'}
	for ; n > 0; n /= len(letters) {
		word = append(word, letters[n%len(letters)])
	}
	return string(word)
}

// soakText returns words that are as unevenly common as a language's.
func soakText(random *rand.Rand, words int) string {
	zipf, text := rand.NewZipf(random, 1.1, 2, soakVocabulary-1), make([]string, words)
	for i := range text {
		text[i] = soakWord(int(zipf.Uint64()))
	}
	return strings.Join(text, " ")
}

// ownWord is in no other point, nor in another version of this one. So terms come and go as points do.
func (m *soakModel) ownWord(id, step int) string {
	return soakWord(soakVocabulary + step*m.data.Rows + id)
}

func (m *soakModel) body(id, step int) string {
	return m.ownWord(id, step) + " " + soakText(rand.New(rand.NewPCG(uint64(step), uint64(id))), soakWords)
}

// send returns once the server has answered, and leaves the model as it was.
func (m *soakModel) send(ctx context.Context, h *host, w soakWrite) error {
	if w.deletes {
		ids, _ := json.Marshal(w.ids) // numbers always encode
		return h.call(ctx, http.MethodPost, "/points/delete?wait=true", fmt.Appendf(nil, `{"points":%s}`, ids))
	}
	body, room := []byte(`{"points":[`), make([]float32, m.data.Dim)
	for _, id := range w.ids {
		text := m.body(id, w.step)
		body = fmt.Appendf(body, `{"id":%d,"payload":{"step":%d,"group":%d,"body":%q},"vector":{"sparse":%s,"":`,
			id, w.step, id%soakGroups, text, bm25Document(text))
		body = append(appendVector(body, m.vector(id, w.step, room)), "}},"...)
	}
	return h.put(ctx, append(body[:len(body)-1], "]}"...))
}

func bm25Document(text string) string { return fmt.Sprintf(`{"text":%q,"model":"qdrant/bm25"}`, text) }

func (m *soakModel) apply(w soakWrite) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range w.ids {
		m.points[id] = soakPoint{step: w.step, live: !w.deletes}
	}
	m.acknowledged = w.step
}

// write takes the next step. After an error the server may or may not have applied it.
func (m *soakModel) write(ctx context.Context, h *host, ids []int, deletes bool) (soakWrite, error) {
	m.sent++
	w := soakWrite{step: m.sent, ids: ids, deletes: deletes}
	err := m.send(ctx, h, w)
	if err == nil {
		m.apply(w)
	}
	return w, err
}

// change upserts some points and deletes a third as many. It returns the last write that it sent.
func (m *soakModel) change(ctx context.Context, h *host, points int) (soakWrite, error) {
	upserts, deletes := m.churn.next(points)
	w, err := m.write(ctx, h, upserts, false)
	if err != nil || len(deletes) == 0 {
		return w, err
	}
	return m.write(ctx, h, deletes, true)
}

type soakHit struct {
	ID      int
	Payload struct{ Step int }
}

// soakHits returns a query's ten best points.
func soakHits(ctx context.Context, h *host, query string) ([]soakHit, error) {
	body := []byte(`{"limit":10,"with_payload":true,` + query + `}`)
	reply, err := h.send(ctx, http.MethodPost, "/collections/"+h.collection+"/points/query", body)
	if err != nil {
		return nil, err
	}
	var parsed struct{ Result struct{ Points []soakHit } }
	err = json.Unmarshal(reply, &parsed)
	return parsed.Result.Points, err
}

// search fails if there is no hit, or one that had been overwritten or deleted before it began.
func (m *soakModel) search(ctx context.Context, h *host, query string) (ids []int, _ error) {
	m.mu.Lock()
	began := m.acknowledged
	m.mu.Unlock()
	hits, err := soakHits(ctx, h, query)
	if err != nil {
		return nil, err
	}
	if len(hits) == 0 {
		return nil, fmt.Errorf("no hit for %.100s", query)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, hit := range hits {
		if last := m.points[hit.ID].step; hit.Payload.Step < last && last <= began {
			return nil, fmt.Errorf("point %d is a hit as of step %d, though step %d changed it",
				hit.ID, hit.Payload.Step, last)
		}
		ids = append(ids, hit.ID)
	}
	return ids, nil
}

func denseQuery(vector []float32) string { return `"query":` + string(appendVector(nil, vector)) }

func textQuery(column, text string) string {
	return fmt.Sprintf(`"using":%q,"query":%s`, column, bm25Document(text))
}

func groupFilter(group int) string {
	return fmt.Sprintf(`,"filter":{"must":{"key":"group","match":{"value":%d}}}`, group)
}

// recall measures some queries, without a filter and with one, against exact answers from the model's own vectors.
// No write may be under way.
func (m *soakModel) recall(ctx context.Context, h *host, queries [][]float32) (plain, filtered float64, _ error) {
	now := m.data.withQueries(queries)
	now.vector = func(id int, room []float32) []float32 { return m.vector(id, m.points[id].step, room) }
	live := func(id int) bool { return m.points[id].live }
	truths, err := Runner{}.exact(ctx, now, live, func(id int) bool { return live(id) && id%soakGroups == 0 })
	if err != nil {
		return 0, 0, err
	}
	var found [2][][]int
	for _, vector := range queries {
		for i, filter := range []string{"", groupFilter(0)} {
			ids, err := m.search(ctx, h, denseQuery(vector)+filter)
			if err != nil {
				return 0, 0, err
			}
			found[i] = append(found[i], ids)
		}
	}
	return truths[0].recall(found[0], 10), truths[1].recall(found[1], 10), nil
}

// findByWords fails unless each of these points that is live is a hit for its own word, in both columns.
// No write may be under way.
func (m *soakModel) findByWords(ctx context.Context, h *host, ids []int) error {
	for _, id := range ids {
		if !m.points[id].live {
			continue
		}
		for _, column := range []string{"body", "sparse"} {
			hits, err := m.search(ctx, h, textQuery(column, m.ownWord(id, m.points[id].step)))
			if err != nil {
				return err
			}
			if !slices.Contains(hits, id) {
				return fmt.Errorf("%s finds %v by the word that only point %d has", column, hits, id)
			}
		}
	}
	return nil
}
