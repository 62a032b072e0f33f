package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// Page lays out the result: first tables with a column for each data set, and then each set's figures.
func (c *Comparison) Page() report.Page {
	p := report.Page{Title: "segivf beside its peers", Notes: c.Machine.notes(), Method: []string{
		contestMethod,
		"The first row sets only Query.Recall, and a multiple in brackets is a time over that row's. " +
			"The row that is set by hand sweeps Query.Probes, and with curves also Query.Rerank. " +
			"The faster of the two is set against the fastest peer.",
		"segivf, Lucene and LanceDB answer one query per call. The others get all the queries in one call, " +
			"which keeps Python out of their times, and lets FAISS and ScaNN share work between queries as " +
			"SearchBatch does.",
		buildMethod + " Where a peer has several variants, each cell takes the fastest. " +
			"Lucene's build includes starting Java.",
	}}
	tables := []report.Table{
		c.leads(),
		c.byEntry("Microseconds at recall 0.95, for k = 10 and k = 100", ComparedSet.main, Entry.micros),
		c.byEntry("The same, held to AVX2", func(s ComparedSet) Contest { return s.AVX2 }, Entry.micros),
		c.byEntry("An exact batch: microseconds per query, and recall", func(s ComparedSet) Contest { return s.Exact },
			func(e Entry) string { return figure(1000*e.Points[0].MS) + " (" + share(e.Points[0].Recall) + ")" }),
		c.filtered(),
		c.defaults(),
		c.byEntry("Builds: CPU seconds, and MB", ComparedSet.main, Entry.costs),
	}
	summary := report.Section{Title: "Summary", Notes: c.calls()}
	summary.Tables = slices.DeleteFunc(tables, func(t report.Table) bool { return t.Rows == nil })
	p.Sections = []report.Section{summary}
	for _, set := range c.Sets {
		p.Sections = append(p.Sections, set.section(set.Data))
	}
	return p
}

func (s ComparedSet) main() Contest { return s.Contest }

// A grid is a table whose rows and columns are added as cells name them.
type grid struct{ report.Table }

func newGrid(title string) *grid { return &grid{newTable(title, "")} }

// set fills a cell, unless the text is empty.
func (g *grid) set(row, column, text string) {
	if text == "" {
		return
	}
	if !slices.Contains(g.Head[1:], column) {
		g.Head = append(g.Head, column)
		for i := range g.Rows {
			g.Rows[i] = append(g.Rows[i], "")
		}
	}
	at := slices.IndexFunc(g.Rows, func(cells []string) bool { return cells[0] == row })
	if at < 0 {
		at = len(g.Rows)
		g.Add(append([]string{row}, make([]string, len(g.Head)-1)...)...)
	}
	g.Rows[at][1+slices.Index(g.Head[1:], column)] = text
}

func (c *Comparison) byEntry(title string, of func(ComparedSet) Contest, text func(Entry) string) report.Table {
	g := newGrid(title)
	for _, set := range c.Sets {
		for _, e := range of(set).Entries {
			if e.Unheld {
				e.Name += ", which keeps AVX-512"
			}
			g.set(e.Name, set.Data.Name, text(e))
		}
	}
	return g.Table
}

func (c *Comparison) filtered() report.Table {
	g := newGrid("Microseconds at recall 0.95 and k = 10, by the share of the rows that each query's filter keeps")
	for _, set := range c.Sets {
		for _, percent := range slices.Sorted(maps.Keys(set.Filters)) {
			for _, e := range set.Filters[percent].Entries {
				g.set(e.Name, fmt.Sprintf("%s, %d%%", set.Data.Name, percent), e.micros())
			}
		}
	}
	return g.Table
}

func (c *Comparison) defaults() report.Table {
	g := newGrid("A default Query: its recall, and microseconds in the mean and at p99")
	for _, set := range c.Sets {
		for _, p := range set.entry(defaultName).Points {
			g.set(fmt.Sprint("k = ", p.K), set.Data.Name,
				fmt.Sprintf("%s; %s, %s", share(p.Recall), figure(1000*p.MS), figure(1000*p.Latency.P99)))
		}
	}
	return g.Table
}

func (c *Comparison) calls() (notes []string) {
	for _, set := range c.Sets {
		for _, e := range set.Entries {
			if e.CallMS > 0 {
				notes = append(notes, fmt.Sprintf("On %s, %s's times include a call from Python. "+
					"The same call on a table of one row takes %s µs.", set.Data.Name, e.Name, figure(1000*e.CallMS)))
			}
		}
	}
	return notes
}

// leads gives how many times as fast segivf is as what it is set against.
func (c *Comparison) leads() report.Table {
	g := newGrid("How many times as fast segivf is, at recall 0.95")
	for _, set := range c.Sets {
		put := func(multiple float64, note, row string, args ...any) {
			if multiple > 0 {
				g.set(fmt.Sprintf(row, args...), set.Data.Name, times(multiple)+note)
			}
		}
		for i, contest := range []Contest{set.Contest, set.AVX2} {
			for _, k := range ks {
				peer := contest.fastestPeer(k)
				own := contest.fastest(k, func(e Entry) bool { return e.Name == singleName || e.Name == byHandName })
				name, _, _ := strings.Cut(peer.Name, " ")
				put(peer.cell(k).over(own.cell(k)), " "+name,
					"k = %d, against the fastest peer%s", k, []string{"", ", with AVX2"}[i])
			}
		}
		for _, k := range ks {
			put(set.entry(singleName).cell(k).over(set.entry(batchName).cell(k)), "",
				"A batch against single queries, k = %d", k)
		}
		for _, precision := range []segivf.Precision{segivf.Float32, segivf.Int8} {
			own, flat := set.Exact.entry(precisionName(precision)), set.Exact.entry("FAISS flat")
			if own.Points != nil && flat.Points != nil {
				put(ratio(flat.Points[0].MS, own.Points[0].MS), "", "An exact %s batch against FAISS flat", precision)
			}
		}
		compact, rabitq := set.entry(precisionName(segivf.Int6)), set.entry("IVF-RaBitQ")
		for _, k := range ks {
			put(rabitq.cell(k).over(compact.cell(k)), "", "int6 against IVF-RaBitQ, k = %d", k)
		}
		put(ratio(rabitq.leastBytes(), compact.leastBytes()), "", "IVF-RaBitQ's size over int6's")
	}
	return g.Table
}

// entry returns the one with a name, or an empty one.
func (c Contest) entry(name string) Entry {
	for _, e := range c.Entries {
		if e.Name == name {
			return e
		}
	}
	return Entry{}
}

// fastest returns, of the entries that qualify, the best for k at the highest target, or an empty one.
func (c Contest) fastest(k int, qualifies func(Entry) bool) (best Entry) {
	for _, e := range c.Entries {
		if qualifies(e) && e.cell(k).beats(best.cell(k)) {
			best = e
		}
	}
	return best
}

func (c Contest) fastestPeer(k int) Entry { return c.fastest(k, func(e Entry) bool { return e.Peer }) }

// cell returns the one for k at the highest target, which is not reached if the entry has none.
func (e Entry) cell(k int) Cell {
	for _, cell := range e.Cells {
		if cell.K == k && cell.Target == highestTarget {
			return cell
		}
	}
	return Cell{K: k, Target: highestTarget}
}

// micros gives the times at the highest target.
func (e Entry) micros() string {
	var texts []string
	for _, cell := range e.Cells {
		if cell.Target == highestTarget {
			cell.MS *= 1000
			texts = append(texts, cell.String())
		}
	}
	return strings.Join(texts, ", ")
}

// leastBytes is the size of the entry's smallest index, or zero if it has none.
func (e Entry) leastBytes() float64 {
	if e.Builds == nil {
		return 0
	}
	return float64(slices.MinFunc(e.Builds, func(a, b Build) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes)
}

// costs gives the range of the entry's builds.
func (e Entry) costs() string {
	var seconds, sizes []float64
	for _, b := range e.Builds {
		seconds, sizes = append(seconds, b.CPUSeconds), append(sizes, float64(b.Bytes)/1e6)
	}
	span := func(values []float64) string {
		return strings.Join(slices.Compact([]string{figure(slices.Min(values)), figure(slices.Max(values))}), "–")
	}
	switch {
	case e.Builds == nil:
		return ""
	case e.Builds[0].Reused:
		return "reused; " + span(sizes)
	}
	return span(seconds) + "; " + span(sizes)
}
