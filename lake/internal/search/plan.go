// Package search answers queries over one snapshot, in steps: plan, probe,
// merge, rerank. Plans and candidates are plain JSON data, so the parts of a
// plan can be probed anywhere.
package search

import (
	"context"
	"slices"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
)

// Plan says where the live vectors of a snapshot are.
type Plan struct {
	generation.Store
	Column datafile.Column `json:"column"`
	// ID is nil if rows go by file and position.
	ID    *table.Column `json:"id"`
	Where *Where        `json:"where"`
	// Schema finds the columns that queries name. A plan that travels has none, but
	// has those that its hits bring in Columns, and if queries have filters, all in Filterable.
	Schema     table.Schema   `json:"-"`
	Table      string         `json:"table"`
	Columns    []table.Column `json:"columns,omitempty"`
	Filterable []table.Column `json:"filterable,omitempty"`
	// HasText says that queries may have texts. Text is then set, unless the plan is a part that needs no words.
	HasText bool      `json:"has_text,omitempty"`
	Text    *TextPlan `json:"text,omitempty"`
	// Strict makes an unreadable shard an error, where a scan would stand in.
	Strict bool `json:"strict"`
	// Index has dead rows masked. Without an index it holds only the metric.
	Index *generation.Generation `json:"index"`
	// Scan is the files that no shard answers for.
	Scan []generation.Covered `json:"scan"`
	// Region is nil unless the plan is such a part of another.
	Region *Region `json:"region,omitempty"`
}

// Cover fills in Index and Scan from a generation and a snapshot's files, and
// returns how many files the filter rules out by their partitions. With exact,
// no shard is used.
func (p *Plan) Cover(ctx context.Context, g *generation.Generation, live []table.File, exact bool) (int, error) {
	kept, err := p.Where.prune(live)
	if err != nil {
		return 0, err
	}
	p.Index, p.Scan, err = g.Compare(ctx, kept)
	if err != nil {
		return 0, err
	}
	p.Index.Centroids = nil
	if len(p.Index.Files) == 0 && len(p.Scan) > 0 {
		// The table may have been overwritten with vectors of another length.
		p.Index.Spec.Dim, p.Index.Centre = 0, nil
	}
	if exact || g.FilesOnly {
		// The files without vectors need no scan, but their rows still have texts and payloads.
		covered := p.Index.Files
		p.Scan, p.Index = append(p.Scan, withVectors(covered)...), p.Index.Part()
		p.Index.Files = slices.DeleteFunc(covered, hasVectors)
	}
	return len(live) - len(kept), nil
}

func hasVectors(f generation.Covered) bool { return f.Ball != nil || f.Held.Len() > 0 }

func withVectors(covered []generation.Covered) []generation.Covered {
	return slices.DeleteFunc(slices.Clone(covered), func(f generation.Covered) bool { return !hasVectors(f) })
}
