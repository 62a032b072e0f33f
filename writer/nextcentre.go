package writer

import (
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// maxNext is how many columns may have a second centre at once. Each can double the segments of a flush.
const maxNext = 2

func withNext(schema segment.Schema) (columns int) {
	for _, c := range schema.Columns {
		if c.Next != nil {
			columns++
		}
	}
	return columns
}

// nextFromFlush gives a column the centre of the raw vectors among some new rows, if they need one. A few
// rows on one topic don't, unless they replace vectors that lay elsewhere. Call it under Guard.
func nextFromFlush(c *segment.SchemaColumn, before *segment.State, rows segbuild.Buffer) {
	raw := slices.DeleteFunc(slices.Clone(rows), func(row *segbuild.Row) bool {
		v := row.Value(c.ID)
		return v == nil || !v.Codec.Raw()
	})
	incoming := sampled(nil, raw, c)
	if c.Next != nil && incoming.prefers(c.Next, c.Codec) {
		return
	}
	own := incoming.centred(c.Codec)
	if own == nil || !incoming.prefers(own, c.Codec) {
		return
	}
	var replaced segbuild.Buffer
	for at := 0; at < len(raw); at += len(raw) / minCloud {
		if member, row, ok := before.Lookup(raw[at].ID); ok {
			replaced = append(replaced, segbuild.CopyRow(before.Members[member].Segment, before.Columns, row))
		}
	}
	many := len(raw) >= min(codec.CentreRows, int(countVectors(before.Members, nil, c.ID)))
	if many || len(replaced) >= minCloud/2 && !sampled(nil, replaced, c).prefers(own, c.Codec) {
		c.Next = own
	}
}

// nextFromReview gives a column the centre of a far minority of its live vectors, if new rows keep
// joining that. They have come in flushes too small or too mixed to show it.
func nextFromReview(c *segment.SchemaColumn, live pointCloud, rows segbuild.Buffer) {
	far := live.far(c.Codec)
	own := far.centred(c.Codec)
	if own == nil || !far.prefers(own, c.Codec) {
		return
	}
	joins := func(v []float32) bool { return pointCloud{v}.prefers(own, c.Codec) }
	if slices.ContainsFunc(sampled(nil, rows, c), joins) {
		c.Next = own
	}
}

// rowNexts leaves an encoded vector about the centre that it has, and puts a raw one about the one that it prefers.
func rowNexts(schema segment.Schema, row *segbuild.Row) segbuild.Nexts {
	n := row.Nexts(schema)
	for i, c := range schema.Columns {
		v := row.Value(c.ID)
		if c.Next == nil || v == nil || !v.Codec.Raw() {
			continue
		}
		if newCloud(c.Codec.Metric, [][]float32{v.Codec.Decode(v.Bytes)}).prefers(c.Next, c.Codec) {
			n |= 1 << i
		}
	}
	return n
}
