package bench

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/twmb/murmur3"
)

// Faults count the points in which a collection differs from what was acknowledged.
type Faults struct {
	Lost    int `json:"lost"`    // absent, or of another version
	Revived int `json:"revived"` // present, though deleted
	Altered int `json:"altered"` // with a payload or a vector that is not their version's
	Split   int `json:"split"`   // writes without an answer that were stored in part
}

const (
	scrolledPoints = 500 // in one request
	// storedError is the relative error of a number that is scaled and kept as a float32, with room to spare.
	storedError = 2e-6
)

// compare reads every point, and adds to the faults. The model first learns whether a write that had no answer,
// if there was one, took effect.
func (m *soakModel) compare(ctx context.Context, h *host, cut soakWrite, faults *Faults) error {
	stored := make([]int, m.data.Rows) // steps, and 0 where there is no point
	err := scrollAll(ctx, h, func(p storedPoint) {
		step, _ := p.Payload["step"].(float64)
		stored[p.ID] = int(step)
		if !m.intact(p, int(step)) {
			faults.Altered++
		}
	})
	if err != nil {
		return err
	}
	done, undone := false, false
	for _, id := range cut.ids {
		switch {
		case cut.deletes && !m.points[id].live:
		case cut.deletes && stored[id] == 0, stored[id] == cut.step:
			done = true
		default:
			undone = true
		}
	}
	if done && undone {
		faults.Split++
	} else if done {
		m.apply(cut)
	}
	for id, point := range m.points {
		if point.live && stored[id] != point.step {
			faults.Lost++
		} else if !point.live && stored[id] != 0 {
			faults.Revived++
		}
	}
	return nil
}

// A storedPoint takes JSON of any shape, so that a part that is missing or spoilt counts as a fault.
type storedPoint struct {
	ID      int            `json:"id"`
	Payload map[string]any `json:"payload"`
	Vectors any            `json:"vector"`
}

func scrollAll(ctx context.Context, h *host, visit func(storedPoint)) error {
	for from := new(0); from != nil; {
		body := fmt.Appendf(nil, `{"offset":%d,"limit":%d,"with_vector":true}`, *from, scrolledPoints)
		reply, err := h.send(ctx, http.MethodPost, "/collections/"+h.collection+"/points/scroll", body)
		if err != nil {
			return err
		}
		var page struct {
			Result struct {
				Points []storedPoint `json:"points"`
				Next   *int          `json:"next_page_offset"`
			} `json:"result"`
		}
		if err := json.Unmarshal(reply, &page); err != nil {
			return err
		}
		for _, p := range page.Result.Points {
			visit(p)
		}
		from = page.Result.Next
	}
	return nil
}

// intact reports whether a point has the payload and the vectors that a step wrote.
func (m *soakModel) intact(p storedPoint, step int) bool {
	body, dense := m.body(p.ID, step), m.data.newExactVector()
	dense.set(m.vector(p.ID, step, dense.room))
	indices, values := bm25Vector(body)
	payload := map[string]any{"step": float64(step), "group": float64(p.ID % soakGroups), "body": body}
	vectors, _ := p.Vectors.(map[string]any)
	sparse, _ := vectors["sparse"].(map[string]any)
	return maps.Equal(p.Payload, payload) && sameNumbers(vectors[""], dense.values, storedError) &&
		sameNumbers(sparse["indices"], indices, 0) && sameNumbers(sparse["values"], values, storedError)
}

// sameNumbers reports whether a JSON value is a list of the wanted numbers, each within a relative error.
func sameNumbers(value any, wanted []float64, within float64) bool {
	list, _ := value.([]any)
	return slices.EqualFunc(list, wanted, func(element any, want float64) bool {
		got, ok := element.(float64)
		return ok && math.Abs(got-want) <= within*math.Abs(want)
	})
}

// bm25Vector is what the model qdrant/bm25 makes of a text that has no stop words and nothing to stem.
func bm25Vector(text string) (indices, values []float64) {
	const k, b, averageLength = 1.2, 0.75, 256
	words, counts := strings.Fields(text), map[float64]float64{}
	for _, word := range words {
		counts[math.Abs(float64(int32(murmur3.StringSum32(word))))]++
	}
	indices = slices.Sorted(maps.Keys(counts))
	for _, index := range indices {
		values = append(values, counts[index]*(k+1)/(counts[index]+k*(1-b+b*float64(len(words))/averageLength)))
	}
	return indices, values
}
