package lake

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/table"
)

func (t *Table) planSearch(ctx context.Context, o SearchOptions) (*search.Plan, SearchReport, error) {
	at, err := t.at(ctx, o.Snapshot)
	if err != nil {
		return nil, SearchReport{}, err
	}
	p := &planner{Table: t, options: o, at: at}
	err = p.run(ctx, nil)
	return p.plan, p.report, err
}

// planner plans one search.
type planner struct {
	*Table
	// options get the metric and the language that were chosen.
	options SearchOptions
	// sql is nil unless the filter comes from SQL.
	sql *sqlFilter
	at  target

	plan   *search.Plan
	report SearchReport
	// passedOver is set if a generation couldn't be used.
	passedOver bool
}

// run takes files whose deletes have been read before.
func (p *planner) run(ctx context.Context, known []generation.Covered) error {
	p.plan = &search.Plan{Strict: p.options.RequireIndex, Schema: p.at.schema, Table: p.info.Name}
	p.plan.Files = p.info.Files
	p.report = SearchReport{Snapshot: p.at.snapshot.ID}
	vectors, err := p.chooseVectors(ctx)
	if err != nil {
		return err
	}
	if err := p.chooseRows(ctx); err != nil {
		return err
	}
	live, err := p.liveFiles(ctx, p.at.snapshot.ID)
	if err != nil {
		return err
	}
	live = generation.WithKnownDeletes(live, known)
	if p.options.TextColumn != "" {
		if err := p.coverText(ctx, live); err != nil {
			return err
		}
		live = generation.WithKnownDeletes(live, p.plan.Known())
	}
	p.report.FilesPruned, err = p.plan.Cover(ctx, vectors, live, p.options.Exact)
	return err
}

// chooseVectors returns the generation that serves the vector column, which is blank if there is none.
func (p *planner) chooseVectors(ctx context.Context) (*generation.Generation, error) {
	o := &p.options
	if o.Column == "" && o.TextColumn != "" {
		return p.blank(&target{metric: Cosine}, nil, IndexOptions{}), nil
	}
	g, err := p.ofVectors(ctx, p.at, o.Column, o.Metric)
	if err != nil {
		return nil, err
	}
	o.Metric, p.plan.Store, p.plan.Column = g.metric, p.store(g.index), g.column.Column
	p.plan.Column.SkipBad = o.SkipBadVectors
	return p.serving(ctx, g)
}

// chooseRows finds the id column, and those of the filter.
func (p *planner) chooseRows(ctx context.Context) (err error) {
	lookUp := func(name string) (table.Column, error) { return p.at.schema.Column(ctx, name) }
	if name := cmp.Or(p.options.IDColumn, p.info.IDColumn); name != "" {
		id, err := lookUp(name)
		if err != nil {
			return err
		}
		p.plan.ID = &id
	}
	if p.sql != nil {
		p.plan.Where, err = search.ParseSQL(p.options.Where, p.sql.Values, lookUp)
	} else {
		p.plan.Where, err = search.ParseWhere(p.options.Where, p.plan.ID, lookUp)
	}
	if p.plan.Where != nil {
		p.report.Warnings = append(p.report.Warnings, p.plan.Where.Warnings...)
	}
	return err
}

func (p *planner) coverText(ctx context.Context, live []table.File) error {
	g, err := p.ofText(ctx, p.at, p.options.TextColumn, p.options.Language)
	if err != nil {
		return err
	}
	index, err := p.serving(ctx, g)
	if err != nil {
		return err
	}
	text := &search.TextPlan{Store: p.store(g.index), Column: g.column}
	p.options.Language, p.plan.Text, p.plan.HasText = g.language, text, true
	text.Index, text.Scan, err = index.Compare(ctx, live)
	if err == nil && p.options.Exact {
		text.Index, text.Scan = text.Index.Part(), append(text.Scan, text.Index.Files...)
	}
	return err
}

// serving returns the generation that serves a target, or a blank one.
func (p *planner) serving(ctx context.Context, g *target) (*generation.Generation, error) {
	index, err := p.nearest(ctx, g.state, g.index, g.snapshot.ID)
	if index.Generation != nil {
		err = agree(g.column, index.Generation, IndexOptions{})
	}
	if err != nil {
		index = ancestor{warnings: append(index.warnings, err.Error())}
	}
	p.report.IndexSnapshot = cmp.Or(p.report.IndexSnapshot, index.pointer.Snapshot)
	p.report.Warnings = append(p.report.Warnings, index.warnings...)
	p.passedOver = p.passedOver || len(index.warnings) > 0
	switch {
	case index.Generation != nil:
		return index.Generation, nil
	case p.options.RequireIndex:
		reasons := strings.Join(append([]string{""}, index.warnings...), ": ")
		return nil, fmt.Errorf("%w for column %q of table %s, by %s, at snapshot %q%s",
			ErrNoIndex, g.column.Name, p.info.Name, g.variant(), g.snapshot.ID, reasons)
	}
	return p.blank(g, nil, IndexOptions{Precision: Float32, Coarse: Nitrox2}), nil
}
