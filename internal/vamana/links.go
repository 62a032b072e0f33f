// Package vamana has what the graphs over centroids and over rows share: the choice of a node's links, and the
// heaps of a walk. A node is a place in a table of points.
package vamana

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/simd"
)

// alpha is Vamana's slack, squared: a link is dropped if a nearer neighbour is closer to its end
// by this factor.
const alpha = 1.2

// linksAtOnce is how many links a candidate is compared with before it may be dropped. Fewer would spare
// comparisons, and cost more calls.
const linksAtOnce = 12

type candidate struct {
	node   uint32
	square float32 // of its distance
	// nearest is its best score for the first so many links.
	nearest  float32
	compared int
	linked   bool
}

// Pruner is the scratch for choosing links. Its zero value is ready.
type Pruner struct {
	candidates []candidate
	keys       []uint64
	scores     []float32
}

// measure lists the given nodes other than node itself, each once, nearest first.
func (p *Pruner) measure(points *simd.Centroids, node uint32, others []uint32) {
	p.scores = slices.Grow(p.scores[:0], len(others)+linksAtOnce)[:len(others)+linksAtOnce]
	points.Scores(p.scores, points.Record(node), others)
	p.keys, p.candidates = p.keys[:0], p.candidates[:0]
	for i, other := range others {
		if other != node {
			p.keys = append(p.keys, Key(other, 2*p.scores[i]-points.Square(node)))
		}
	}
	slices.Sort(p.keys)
	for _, key := range slices.Backward(slices.Compact(p.keys)) {
		p.candidates = append(p.candidates,
			candidate{node: NodeOf(key), square: -ScoreOf(key), nearest: float32(math.Inf(-1))})
	}
}

// Prune chooses up to degree links for a node, as Vamana does: nearest first, but none that an earlier link covers.
// A first pass has no slack, so that near nodes don't take the places of the long links. The links take the memory
// of dst, which others may share.
func (p *Pruner) Prune(dst []uint32, points *simd.Centroids, node uint32, others []uint32, degree int) []uint32 {
	p.measure(points, node, others)
	links := dst[:0]
	for _, slack := range [...]float32{1, alpha} {
		for i := range p.candidates {
			if len(links) == degree {
				return links
			}
			if c := &p.candidates[i]; !c.linked && !p.covered(points, c, links, slack) {
				links, c.linked = append(links, c.node), true
			}
		}
	}
	return links
}

// covered reports whether one of the links is nearer to a candidate than the node is, by the slack.
func (p *Pruner) covered(points *simd.Centroids, c *candidate, links []uint32, slack float32) bool {
	for !(slack*(points.Square(c.node)-2*c.nearest) <= c.square) {
		next := links[c.compared:min(c.compared+linksAtOnce, len(links))]
		if len(next) == 0 {
			return false
		}
		points.Scores(p.scores, points.Record(c.node), next)
		for _, score := range p.scores[:len(next)] {
			if score > c.nearest {
				c.nearest = score
			}
		}
		c.compared += len(next)
	}
	return true
}

// Connect makes each of some nodes reachable from the first, with up to degree links for each. A node that isn't is
// spliced into a link of a reached node near it, so that whatever the link reached is still reached.
func Connect(ctx context.Context, points *simd.Centroids, links [][]uint32, nodes []uint32, degree int) error {
	reached := make([]bool, len(links))
	var order []uint32
	spread := func(node uint32) {
		reached[node], order = true, append(order, node)
		for at := len(order) - 1; at < len(order); at++ {
			for _, to := range links[order[at]] {
				if !reached[to] {
					reached[to], order = true, append(order, to)
				}
			}
		}
	}
	spread(nodes[0])
	var p Pruner
	for _, node := range nodes {
		if reached[node] {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		hosts := slices.DeleteFunc(slices.Clone(links[node]), func(to uint32) bool { return !reached[to] })
		if len(hosts) == 0 {
			for at := 0; at < len(order); at += len(order)/256 + 1 {
				hosts = append(hosts, order[at])
			}
		}
		p.measure(points, node, hosts)
		host := p.candidates[0].node
		hasRoom := func(c candidate) bool { return len(links[c.node]) < degree }
		if at := slices.IndexFunc(p.candidates, hasRoom); at >= 0 {
			host = p.candidates[at].node
		}
		if displaced, ok := link(links, host, node, degree); ok {
			link(links, node, displaced, degree)
		}
		spread(node)
	}
	return nil
}

// link adds a link, in place of the last if there is no room, and returns where that one led.
func link(all [][]uint32, from, to uint32, degree int) (displaced uint32, ok bool) {
	switch links := all[from]; {
	case slices.Contains(links, to):
	case len(links) < degree:
		all[from] = append(links, to)
	default:
		displaced, links[degree-1] = links[degree-1], to
		return displaced, true
	}
	return 0, false
}
