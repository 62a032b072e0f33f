package segment

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/iopath"
)

// A tenant's rows lie all over a column's cells. So it gets cells of its own too, as an index of its rows alone would
// have, with a second copy of their codes in one run of bytes. The fine records are the column's.

// tenantCellRows is the fewest rows for which a tenant gets cells. Scoring fewer costs about as much as a scan and its
// rerank do, and their blocks would be mostly padding.
const tenantCellRows = 128

// tenantSections are those that each such tenant has, as a column does.
var tenantSections = [...]string{"graph", "cells", "centroids", "routes", "blocks", "tails"}

type tenantTable struct {
	tenant, copies uint32
	cellsSum       ID
	sections       [len(tenantSections)]span
}

// tenantCells opens the views of a column that scan only one tenant, when each is first wanted.
type tenantCells struct {
	tables []tenantTable // by tenant
	views  []atomic.Pointer[Dense]
	open   func(context.Context, *tenantTable) (*Dense, error)
	flat   func() *Dense // has no cells
}

func (c *cutter) tenantCells(d *Dense, m denseMeta, of SchemaColumn) {
	t := &tenantCells{tables: cut[tenantTable](c, "tenantCells", anySize)}
	t.views = make([]atomic.Pointer[Dense], len(t.tables))
	t.flat = sync.OnceValue(func() *Dense {
		view := *d
		view.Cells, view.Slots, view.Graph, view.graph, view.fingerprints = nil, 0, nil, nil, nil
		return &view
	})
	file := c.envelope
	t.open = func(ctx context.Context, table *tenantTable) (*Dense, error) {
		c := &cutter{envelope: file, ctx: ctx, list: sections{}}
		for i, kind := range tenantSections {
			c.list[kind] = section{At: table.sections[i]}
		}
		var w iopath.Wants
		c.wantForOpening(&w, c.list)
		w.Await(ctx)
		c.list.sum("cells", table.cellsSum)
		own := c.dense(Column{}, 0, denseMeta{m.Centre, Clustering{Copies: int(table.copies)}}, of)
		if c.err != nil {
			return nil, c.err
		}
		view := *d
		view.Cells, view.Slots, view.Graph, view.own = own.Cells, own.Slots, own.Graph, new(own.Coarse())
		view.graph = own.graph
		view.Copies, view.Table = own.Copies, file.owner^1 // which no other segment's table is called
		if len(own.Cells) == 1 {
			view.fingerprints = nil
		}
		return &view, nil
	}
	d.tenants = t
}

// Of returns the column as a search of one tenant sees it: with cells that hold just that tenant's rows, or else with
// none. All else is the whole column's, so Twins and Zeros have the rows of other tenants too. Call it under Guard.
func (c *Dense) Of(ctx context.Context, share Share) (*Dense, error) {
	t := c.tenants
	if t == nil {
		return c, nil
	}
	at, found := slices.BinarySearchFunc(t.tables, share.tenant, func(table tenantTable, tenant int) int {
		return cmp.Compare(int(table.tenant), tenant)
	})
	if !found {
		return t.flat(), nil
	}
	if view := t.views[at].Load(); view != nil {
		return view, nil
	}
	view, err := t.open(ctx, &t.tables[at])
	t.views[at].CompareAndSwap(nil, view)
	return t.views[at].Load(), err
}

// TenantCells follows Dense, and writes the cells of each tenant that should have some. place clusters those of some
// rows that have a vector. What it returns need stay valid only until its next call.
func (w *Writer) TenantCells(of SchemaColumn, place func(rows []uint32) (DenseContents, error)) error {
	var tables []tenantTable
	w.align = 64
	for tenant := range w.byTenant.entries {
		rows := w.byTenant.rowsOf(tenant)
		if len(rows) < tenantCellRows || len(rows)*largeTenant > w.contents.Rows {
			continue
		}
		c, err := place(rows)
		if err := cmp.Or(err, w.err); err != nil {
			return err
		} else if len(c.Cells) == 0 {
			continue
		}
		list := sections{}
		c.RowSlots = nil // only merges and masks would read them, and those have the column's
		w.coarse(list, of.Codec, c)
		table := tenantTable{tenant: uint32(tenant), copies: uint32(c.Clustering.Copies), cellsSum: list["cells"].Sum}
		for i, kind := range tenantSections {
			table.sections[i] = list[kind].At
		}
		tables = append(tables, table)
	}
	w.bytes(w.meta.Columns[len(w.meta.Columns)-1].Sections, "tenantCells", bytesOf(tables))
	return w.err
}
