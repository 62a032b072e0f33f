package generation

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/segment"
)

// Points is a list of centroids, in the form in which the engine clusters rows.
type Points struct {
	codec           *codec.Codec
	records         []*byte
	scales, squares []float32
}

// NewPoints takes over the points that lie end to end in records.
func NewPoints(c *codec.Codec, records []byte) *Points {
	p := &Points{codec: c}
	for record := range slices.Chunk(records, c.PointSize()) {
		p.add(record)
	}
	return p
}

func (p *Points) add(record []byte) {
	centroid := p.codec.Centroid(record)
	p.records = append(p.records, &record[0])
	p.scales, p.squares = append(p.scales, centroid.Scale), append(p.squares, centroid.Square)
}

// Len returns the number of points.
func (p *Points) Len() int { return len(p.records) }

// Distances fills in the squared distance from another point to each. dots is working memory for Len values.
func (p *Points) Distances(point []byte, dots []int32, distances []float32) {
	values, scale := segment.As[int8](point[:p.codec.Width]), p.codec.ScaleOf(&point[0])
	simd.ByteDots(dots[:1], values, []*byte{&point[0]})
	own := scale * scale * float32(dots[0])
	simd.ByteDots(dots[:p.Len()], values, p.records)
	for i, square := range p.squares {
		distances[i] = own + square - 2*scale*p.scales[i]*float32(dots[i])
	}
}

// Nearest returns the position of the point that is nearest to another, and their squared distance.
func (p *Points) Nearest(point []byte) (nearest int, distance float32) {
	distances := make([]float32, p.Len())
	p.Distances(point, make([]int32, p.Len()), distances)
	for i, d := range distances {
		if d < distances[nearest] {
			nearest = i
		}
	}
	return nearest, max(distances[nearest], 0)
}

// Zones describes a region to a search that hasn't opened its shard. A zone is the region's rows that are
// nearest to one centroid.
type Zones struct {
	Points
	// Rows counts each zone's rows, and Radii has the root mean square of their distances to its centroid.
	Rows, Radii []float32
}

// zoneTail is what follows a zone's centroid: its rows and its radius.
const zoneTail = 8

// AppendZone appends a zone to a Shard's Zones.
func AppendZone(zones, centroid []byte, rows, radius float32) []byte {
	zones = binary.LittleEndian.AppendUint32(append(zones, centroid...), math.Float32bits(rows))
	return binary.LittleEndian.AppendUint32(zones, math.Float32bits(radius))
}

// ParseZones takes over a Shard's Zones.
func ParseZones(c *codec.Codec, stored []byte) *Zones {
	z := &Zones{Points: Points{codec: c}}
	for zone := range slices.Chunk(stored, c.PointSize()+zoneTail) {
		z.add(zone)
		tail := zone[c.PointSize():]
		z.Rows = append(z.Rows, math.Float32frombits(binary.LittleEndian.Uint32(tail)))
		z.Radii = append(z.Radii, math.Float32frombits(binary.LittleEndian.Uint32(tail[4:])))
	}
	return z
}

// dotReach is the share of its spread that a zone gains under dot, where the longest rows of a loose one win.
const dotReach = 0.25

// farReach is the share of its spread by which a zone's best row may well beat a typical one. More would send
// the queries within a tight cluster to the loose zones around it.
const farReach = 0.5

// Rate estimates, for each zone, how similar to a query its best rows are, and in reaches how similar they may be.
// dots is as for Distances.
func (z *Zones) Rate(q *codec.Query, dots []int32, ratings, reaches []float64) {
	simd.ByteDots(dots[:z.Len()], q.Bytes[:z.codec.Width], z.records)
	for i, square := range z.squares {
		approach := codec.Approach{Dot: float32(dots[i]) * z.scales[i] * q.Scale, Square: square}
		typical, spread := q.Outlook(approach, z.Radii[i])
		ratings[i], reaches[i] = float64(typical), float64(typical+farReach*spread)
		if z.codec.Metric == codec.Dot {
			ratings[i] += dotReach * float64(spread)
		}
	}
}

// takeZones moves the zones out of shards, and returns them as a blob.
func takeZones(shards []Shard) (blob []byte) {
	for i, s := range shards {
		if s.Layer != "" {
			blob = append(binary.LittleEndian.AppendUint32(blob, uint32(len(s.Zones))), s.Zones...)
			shards[i].Zones = nil
		}
	}
	return blob
}

// giveZones undoes takeZones.
func giveZones(c *codec.Codec, shards []Shard, blob []byte) error {
	mismatch := errors.New("the zones don't match the shards")
	for i, s := range shards {
		if s.Layer == "" {
			continue
		}
		if len(blob) < 4 || c == nil {
			return mismatch
		}
		size, rest := int64(binary.LittleEndian.Uint32(blob)), blob[4:]
		if size > int64(len(rest)) || size%int64(c.PointSize()+zoneTail) != 0 {
			return mismatch
		}
		shards[i].Zones, blob = rest[:size:size], rest[size:]
	}
	return nil
}
