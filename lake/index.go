package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/build"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
)

// IndexOptions say what to index. Zero values keep an existing index's choices.
type IndexOptions struct {
	Column string `json:"column"`
	// Metric is by default that of the column's index, or Cosine if it has none.
	Metric Metric `json:"metric,omitzero"`
	// Precision and Coarse default to Float32 and Nitrox2 for Iceberg, and to
	// Int8 and RaBitQ for Hudi. Changing one takes Rebuild.
	Precision Precision `json:"precision,omitzero"`
	Coarse    Coarse    `json:"coarse,omitzero"`
	// Kind is KindShards by default. Changing it takes Rebuild.
	Kind Kind `json:"kind"`
	// Snapshot is the current one by default.
	Snapshot string `json:"snapshot"`
	// Rebuild reads the whole snapshot, and reuses no shard.
	Rebuild bool `json:"rebuild"`
	// Verify reads every shard that is reused, and makes the damaged ones again.
	// Missing and truncated shards are made again in any case.
	Verify bool `json:"verify"`
	// ShardRows is the size of a full shard. By default its records take 512 MiB.
	ShardRows int64 `json:"shard_rows"`
}

// Kind is how much of the vectors an index holds.
type Kind string

const (
	// KindShards holds every vector, as well as file centroids.
	KindShards Kind = "shards"
	// KindFiles holds only a centroid for each file, which prunes exact scans.
	KindFiles Kind = "files"
)

func kindOf(g *generation.Generation) Kind {
	if g.FilesOnly {
		return KindFiles
	}
	return KindShards
}

// Outcome is how a build ended.
type Outcome string

// The outcomes. Only Built and Refreshed publish anything.
const (
	Built     Outcome = "built"
	Refreshed Outcome = "refreshed"
	UpToDate  Outcome = "up to date"
	// Superseded means that another builder indexed the snapshot first.
	Superseded Outcome = "superseded"
	NoVectors  Outcome = "no vectors"
)

// IndexReport says what a build did.
type IndexReport struct {
	Outcome  Outcome `json:"outcome"`
	Snapshot string  `json:"snapshot"`
	// FilesRead counts data files, and ShardsMerged the old shards that were merged or rebuilt.
	FilesRead     int `json:"files_read"`
	ShardsWritten int `json:"shards_written"`
	ShardsMerged  int `json:"shards_merged"`
	Contents
	// Warnings name the index files that were lost, and have been made again.
	Warnings []string `json:"warnings"`
}

// Contents describes a generation.
type Contents struct {
	Kind      Kind      `json:"kind,omitzero"`
	Dim       int       `json:"dim"`
	Metric    Metric    `json:"metric,omitzero"`
	Precision Precision `json:"precision,omitzero"`
	Coarse    Coarse    `json:"coarse,omitzero"`
	Files     int       `json:"files"`
	Shards    int       `json:"shards"`
	// Rows counts the shards' live rows, and Bytes their size.
	Rows       int64 `json:"rows"`
	Tombstones int64 `json:"tombstones"`
	Bytes      int64 `json:"bytes"`
}

func contentsOf(g *generation.Generation) Contents {
	c := Contents{Kind: kindOf(g), Dim: g.Spec.Dim, Metric: g.Spec.Metric, Precision: g.Spec.Precision,
		Coarse: g.Spec.Coarse, Files: len(g.Files), Shards: len(g.Shards)}
	for _, s := range g.Shards {
		c.Rows, c.Tombstones, c.Bytes = c.Rows+s.Live(), c.Tombstones+s.Tombstones.Len(), c.Bytes+s.Length
	}
	return c
}

// Index builds an index of a snapshot, or refreshes that of its nearest
// ancestor by reading only new files. It publishes the result with one pointer
// change. After an error, or a kill, nothing is published, and GC removes what
// was written.
func (t *Table) Index(ctx context.Context, o IndexOptions) (IndexReport, error) {
	p, err := t.planBuild(ctx, o, 1)
	if err != nil {
		return IndexReport{}, err
	}
	var results []build.Result
	if p.Plan != nil {
		for _, task := range p.Plan.Tasks {
			result, err := p.Plan.Run(ctx, p.Plan.Next, task)
			if err != nil {
				return IndexReport{}, err
			}
			results = append(results, result)
		}
	}
	return t.commit(ctx, p, results)
}

// pendingBuild is what the commit step needs of the planning step.
type pendingBuild struct {
	// Plan is nil if there is nothing to publish.
	Plan     *build.Plan   `json:"plan"`
	Pointer  table.Pointer `json:"pointer"`
	Replaces string        `json:"replaces"`
	Report   IndexReport   `json:"report"`
}

func (t *Table) planBuild(ctx context.Context, o IndexOptions, tasks int) (*pendingBuild, error) {
	if o.ShardRows < 0 {
		return nil, fmt.Errorf("a shard can't have %d rows", o.ShardRows)
	}
	if o.Kind != "" && o.Kind != KindShards && o.Kind != KindFiles {
		return nil, fmt.Errorf("the kind of index %q is neither %s nor %s", o.Kind, KindShards, KindFiles)
	}
	g, err := t.target(ctx, o.Column, o.Snapshot, o.Metric)
	if err != nil {
		return nil, err
	}
	p := &pendingBuild{
		Pointer: table.Pointer{Index: g.index, Snapshot: g.snapshot.ID, Time: g.snapshot.Time},
		Report:  IndexReport{Outcome: Refreshed, Snapshot: g.snapshot.ID},
	}
	for _, there := range g.pointers[g.index] {
		if there.Snapshot == g.snapshot.ID {
			p.Replaces = there.Generation
		}
	}
	from, err := t.nearest(ctx, g.state, g.index, g.snapshot.ID)
	if from.Generation != nil {
		err = from.Features.Writable(t.store(g.index).URI(from.pointer.Generation))
	}
	if err != nil && !o.Rebuild {
		return nil, err
	}
	base := from.Generation
	if base == nil || o.Rebuild {
		base, p.Report.Outcome = t.blank(g, base, o), Built
	} else if err := agree(g.column, base, o); err != nil {
		return nil, err
	}
	live, err := t.liveFiles(ctx, g.snapshot.ID)
	if err != nil {
		return nil, err
	}
	job := build.Job{Store: t.store(g.index), Origin: origin(g), Column: g.column.Column}
	p.Plan, err = job.NewPlan(ctx, base, live, build.Options{ShardRows: o.ShardRows, Tasks: tasks, Verify: o.Verify})
	switch {
	case err != nil:
		return nil, err
	case p.Plan == nil:
		p.Report.Outcome = NoVectors
	case p.Report.Outcome == Refreshed && from.pointer.Snapshot == g.snapshot.ID && len(p.Plan.Tasks) == 0:
		p.Plan, p.Report.Outcome, p.Report.Contents = nil, UpToDate, contentsOf(base)
	default:
		p.Report.Warnings = append(from.warnings, p.Plan.Repairs...)
	}
	return p, nil
}

// blank returns an empty generation with the choices of o, then of old, which
// may be nil, and then of the table's format.
func (t *Table) blank(g *target, old *generation.Generation, o IndexOptions) *generation.Generation {
	spec, kind := t.info.Spec, KindShards
	if old != nil {
		spec, kind = old.Spec, kindOf(old)
	}
	spec.Dim, spec.Metric = g.column.Dim, g.metric
	spec.Precision = cmp.Or(o.Precision, spec.Precision, Float32)
	spec.Coarse = cmp.Or(o.Coarse, codec.CoarseFor(spec.Precision, spec.Coarse), Nitrox2)
	return &generation.Generation{Spec: spec, FilesOnly: cmp.Or(o.Kind, kind) == KindFiles}
}

// agree refuses a refresh that would change what is fixed when an index is built.
func agree(column table.Column, g *generation.Generation, o IndexOptions) error {
	return errors.Join(
		same(column.Name, "dimension", g.Spec.Dim, column.Dim),
		same(column.Name, "precision", g.Spec.Precision, o.Precision),
		same(column.Name, "coarse code", g.Spec.Coarse, o.Coarse),
		same(column.Name, "kind", kindOf(g), o.Kind))
}

func same[T comparable](column, what string, has, wanted T) error {
	if cmp.Or(wanted, has) == has {
		return nil
	}
	return fmt.Errorf("the index of column %q has the %s %v, not %v: rebuild it (--rebuild) to change that",
		column, what, has, wanted)
}

func origin(g *target) generation.Origin {
	// Iceberg's ids and Hudi's instants are both numbers. Only footers show it.
	id, _ := strconv.ParseInt(g.snapshot.ID, 10, 64)
	return generation.Origin{Field: int32(g.column.FieldID), Snapshot: id, Sequence: g.snapshot.Sequence}
}

func (t *Table) commit(ctx context.Context, p *pendingBuild, results []build.Result) (IndexReport, error) {
	report := p.Report
	if p.Plan == nil {
		return report, nil
	}
	p.Plan.Files = t.info.Files // A plan that has travelled has none.
	name, g, err := p.Plan.Finish(ctx, results)
	if err != nil {
		return IndexReport{}, err
	}
	report.Contents = contentsOf(g)
	for i, task := range p.Plan.Tasks {
		report.ShardsMerged += len(task.Shards)
		if task.Shards == nil {
			report.FilesRead += len(task.Files)
		}
		if results[i].Shard != nil {
			report.ShardsWritten++
		}
	}
	p.Pointer.Generation = name
	err = t.format.Publish(ctx, p.Pointer, p.Replaces)
	if errors.Is(err, table.ErrConflict) {
		report.Outcome, err = Superseded, nil
	}
	return report, err
}
