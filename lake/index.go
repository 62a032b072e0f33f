package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	// Language is the analyser of a KindText index, one of segivf.Languages. A column has one index
	// for each. The default is that of its only index, or else english.
	Language string `json:"language"`
	// Snapshot is the current one by default.
	Snapshot string `json:"snapshot"`
	// Rebuild reads the whole snapshot, and reuses no shard.
	Rebuild bool `json:"rebuild"`
	// Verify reads every shard that is reused, and makes the damaged ones again.
	// Missing and truncated shards are made again in any case.
	Verify bool `json:"verify"`
	// ShardRows is the size of a full shard. By default its records take 512 MiB.
	ShardRows int64 `json:"shard_rows"`
	// Regions is RegionsByPartition by default, but for files that would fill over 32 shards each, which
	// then stay whole. A change applies to the files that are yet to be sorted.
	Regions Regions `json:"regions"`
	// SkipBadVectors leaves out, and counts, each row whose vector has the wrong
	// length, a null, a NaN or an infinity. By default such a row is an error.
	SkipBadVectors bool `json:"skip_bad_vectors"`
}

// Regions says which data files have their rows sorted together, into shards that each own a region of the space.
// A query visits few of those, and all other shards. Files are sorted once they would fill four shards.
type Regions string

const (
	// RegionsByPartition keeps partitions apart, so that a filter on them needs only their own shards.
	RegionsByPartition = Regions(generation.ByPartition)
	// RegionsByTable suits a table of small partitions, whose searches seldom filter on them.
	RegionsByTable = Regions(generation.ByTable)
	// RegionsNone sorts nothing: each shard holds whole files.
	RegionsNone = Regions(generation.NoRegions)
)

// Kind is how much of the vectors an index holds.
type Kind string

const (
	// KindShards holds every vector, as well as file centroids.
	KindShards Kind = "shards"
	// KindFiles holds only a centroid for each file, which prunes exact scans.
	KindFiles Kind = "files"
	// KindGraph is like KindShards, but each shard is a Vamana graph, into which a refresh inserts.
	KindGraph Kind = "graph"
	// KindText holds the words of a column of strings, and no vectors.
	KindText Kind = "text"
)

func kindOf(g *generation.Generation) Kind {
	if g.IsText() {
		return KindText
	}
	if g.FilesOnly {
		return KindFiles
	}
	if g.Graphs {
		return KindGraph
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
	Language  string    `json:"language,omitzero"`
	Files     int       `json:"files"`
	Shards    int       `json:"shards"`
	// Rows counts the shards' live rows, and Bytes their size.
	Rows       int64 `json:"rows"`
	Tombstones int64 `json:"tombstones"`
	Bytes      int64 `json:"bytes"`
	// BadVectors counts the live rows that were skipped.
	BadVectors int64 `json:"bad_vectors,omitzero"`
}

func contentsOf(g *generation.Generation) Contents {
	c := Contents{Kind: kindOf(g), Dim: g.Spec.Dim, Metric: g.Spec.Metric, Precision: g.Spec.Precision,
		Coarse: g.Spec.Coarse, Language: g.Language, Files: len(g.Files), Shards: len(g.Shards)}
	for _, s := range g.Shards {
		c.Rows, c.Tombstones, c.Bytes = c.Rows+s.Live(), c.Tombstones+s.Tombstones.Len(), c.Bytes+s.Bytes()
	}
	for _, dead := range g.Unmasked() {
		c.Rows, c.Tombstones = c.Rows-dead, c.Tombstones+dead
	}
	for _, f := range g.Files {
		c.BadVectors += f.Bad.Len() - int64(f.Bad.Get().AndCardinality(f.Deleted.Get()))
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
		results, err = p.Plan.RunAll(ctx)
	}
	if errors.Is(err, build.ErrLostRegion) && !o.Verify {
		o.Verify = true
		return t.Index(ctx, o)
	}
	if err != nil {
		return IndexReport{}, err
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
	if kinds := []Kind{KindShards, KindGraph, KindFiles, KindText}; o.Kind != "" && !slices.Contains(kinds, o.Kind) {
		return nil, fmt.Errorf("the kind of index %q is none of %v", o.Kind, kinds)
	}
	if !slices.Contains([]Regions{"", RegionsByPartition, RegionsByTable, RegionsNone}, o.Regions) {
		return nil, fmt.Errorf("regions are by %s, by %s or %s, not %q",
			RegionsByPartition, RegionsByTable, RegionsNone, o.Regions)
	}
	g, err := t.toIndex(ctx, o)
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
	if old := from.Generation; old != nil {
		base.ShardRows, base.Regions = old.ShardRows, old.Regions
	}
	// A new choice of regions is published even if it sorts nothing, since later refreshes go by it.
	unchanged := from.pointer.Snapshot == g.snapshot.ID && (o.Regions == "" || o.Regions == Regions(base.Regions))
	base.ShardRows = cmp.Or(o.ShardRows, base.ShardRows)
	base.Regions = cmp.Or(generation.Regions(o.Regions), base.Regions)
	live, err := t.liveFiles(ctx, g.snapshot.ID)
	if err != nil {
		return nil, err
	}
	g.column.SkipBad = o.SkipBadVectors
	job := build.Job{Store: t.store(g.index), Origin: origin(g), Column: g.column.Column, Key: g.column.Key}
	p.Plan, err = job.NewPlan(ctx, base, live, build.Options{Tasks: tasks, Verify: o.Verify})
	switch {
	case err != nil:
		return nil, err
	case p.Plan == nil:
		p.Report.Outcome = NoVectors
	case p.Report.Outcome == Refreshed && unchanged && len(p.Plan.Tasks) == 0:
		p.Plan, p.Report.Outcome, p.Report.Contents = nil, UpToDate, contentsOf(base)
	default:
		p.Report.Warnings = append(from.warnings, p.Plan.Repairs...)
	}
	return p, nil
}

// blank returns an empty generation with the choices of o, then of old, which
// may be nil, and then of the table's format.
func (t *Table) blank(g *target, old *generation.Generation, o IndexOptions) *generation.Generation {
	if g.language != "" {
		return &generation.Generation{Language: g.language}
	}
	spec, kind := t.info.Spec, KindShards
	if old != nil {
		spec, kind = old.Spec, kindOf(old)
	}
	spec.Dim, spec.Metric = g.column.Dim, g.metric
	spec.Precision = cmp.Or(o.Precision, spec.Precision, Float32)
	spec.Coarse = cmp.Or(o.Coarse, codec.CoarseFor(spec.Precision, spec.Coarse), Nitrox2)
	kind = cmp.Or(o.Kind, kind)
	return &generation.Generation{Spec: spec, FilesOnly: kind == KindFiles, Graphs: kind == KindGraph}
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
	for _, task := range p.Plan.Tasks {
		if !task.Insert {
			report.ShardsMerged += len(task.Shards)
		}
		if task.Shards == nil || g.Graphs {
			report.FilesRead += len(task.NewFiles())
		}
	}
	for _, result := range results {
		report.ShardsWritten += len(result.Regions)
		if result.Shard != nil {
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
