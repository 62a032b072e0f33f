package qdrant

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// Group is a group in a response, whose points are read as it is written.
type Group service.Group

// MarshalJSONTo writes the group.
func (g Group) MarshalJSONTo(e *jsontext.Encoder) error {
	group := struct {
		ID     any     `json:"id"`
		Hits   Records `json:"hits"`
		Lookup *Record `json:"lookup,omitzero"`
	}{ID: g.Key, Hits: Records{Points: g.Hits, Scored: true}}
	if g.Lookup != nil {
		err := g.Lookup(func(p service.Point) error {
			group.Lookup = RecordOf(p)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return json.MarshalEncode(e, &group)
}

// MatrixPairs is the result of points/search/matrix/pairs.
func MatrixPairs(d service.Distances) any {
	type pair struct {
		A     ID    `json:"a"`
		B     ID    `json:"b"`
		Score score `json:"score"`
	}
	pairs := make([]pair, len(d.Scores))
	for i, s := range d.Scores {
		pairs[i] = pair{ID(d.IDs[d.Rows[i]]), ID(d.IDs[d.Columns[i]]), score(s)}
	}
	return map[string]any{"pairs": pairs}
}

// MatrixOffsets is the result of points/search/matrix/offsets.
func MatrixOffsets(d service.Distances) any {
	ids, scores := make([]ID, len(d.IDs)), make([]score, len(d.Scores))
	for i, id := range d.IDs {
		ids[i] = ID(id)
	}
	for i, s := range d.Scores {
		scores[i] = score(s)
	}
	return map[string]any{"offsets_row": d.Rows, "offsets_col": d.Columns, "scores": scores, "ids": ids}
}
