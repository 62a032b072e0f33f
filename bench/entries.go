package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf/bench/report"
)

// A Contest is the times of several ways to answer the same queries, taken in alternation on one thread.
type Contest struct {
	Entries   []Entry   `json:"entries"`
	Rounds    int       `json:"rounds"`
	Disturbed bool      `json:"disturbed"` // other programs were at work during the timing
	Reads     ReadsUsed `json:"reads"`     // by the passes whose times are given
}

// An Entry is one contender's figures. One with nothing to tune has a point for each k, and no cells.
type Entry struct {
	Name    string  `json:"name"`
	Version string  `json:"version,omitempty"`
	Peer    bool    `json:"peer,omitempty"`
	Builds  []Build `json:"builds,omitempty"`
	// CallMS is a peer's time to search one row, if each query needs a call from Python.
	CallMS float64 `json:"call_ms,omitempty"`
	// Unheld marks a peer that kept AVX-512 where the others were held to AVX2.
	Unheld bool    `json:"unheld,omitempty"`
	Cells  []Cell  `json:"cells,omitempty"`
	Points []Point `json:"points"`
}

// A Point is one setting's recall, and its mean time per query in its fastest pass.
type Point struct {
	K       int     `json:"k"`
	Setting string  `json:"setting,omitempty"`
	Recall  float64 `json:"recall"`
	MS      float64 `json:"ms"`
	QPS     float64 `json:"qps"`
	Latency Latency `json:"latency,omitzero"`
	Reads   string  `json:"reads,omitempty"` // segivf's read path in that pass
}

// A Cell is the time per query at a target recall, interpolated between two points. If the least
// effort is above the target, or the most is below it, Recall and MS are that point's.
type Cell struct {
	K       int     `json:"k"`
	Target  float64 `json:"target"`
	Recall  float64 `json:"recall"`
	MS      float64 `json:"ms"`
	Setting string  `json:"setting"` // of the point above
}

func (c Cell) reached() bool { return c.Recall >= c.Target }

func (c Cell) beats(other Cell) bool {
	if c.reached() && other.reached() {
		return c.MS < other.MS
	}
	return c.Recall > other.Recall
}

// over returns how many times as long c takes as base, or zero unless both reach their target.
func (c Cell) over(base Cell) float64 {
	if !c.reached() || !base.reached() {
		return 0
	}
	return ratio(c.MS, base.MS)
}

func (c Cell) String() string {
	switch {
	case !c.reached():
		return "stops at " + share(c.Recall)
	case c.Recall > c.Target+0.005:
		return fmt.Sprintf("%s at %.2f", figure(c.MS), c.Recall)
	}
	return figure(c.MS)
}

// point returns the first point for k, which is the only one of an entry with nothing to tune.
func (e Entry) point(k int) Point {
	return e.Points[slices.IndexFunc(e.Points, func(p Point) bool { return p.K == k })]
}

const contestMethod = "Searches run on one thread, and segivf's index is read into memory first. " +
	"Each contender's fastest setting is found for each k and recall, and " +
	"then all are timed in alternation over every query; a time is the mean per query of the fastest pass. " +
	"The time at a recall is interpolated between the two nearest efforts. A row that ties with the last true " +
	"neighbour counts as a hit."

func (c Contest) notes() []string {
	notes := c.Reads.notes()
	if c.Disturbed {
		notes = append(notes, "Other programs were at work while searches were timed, so these times are disturbed.")
	}
	return notes
}

// section lays out a contest. Times are also given as multiples of the first entry's.
func (c Contest) section(s Shape) report.Section {
	cells := newTable("Milliseconds per query at equal recall", "")
	defaults := newTable("With nothing set", "", "k", "recall", "ms", "queries/s", "p50 ms", "p99 ms")
	points := newTable("Every point", slices.Insert(slices.Clone(defaults.Head), 2, "setting")...)
	points.Folded = true
	var base []Cell
	for _, e := range c.Entries {
		for _, p := range e.Points {
			row := []string{e.Name, strconv.Itoa(p.K), share(p.Recall), figure(p.MS), figure(p.QPS), "", ""}
			if p.Latency != (Latency{}) {
				row[5], row[6] = figure(p.Latency.P50), figure(p.Latency.P99)
			}
			if p.Reads != "" && len(c.Reads) > 1 {
				row[3] += " (" + p.Reads + ")"
			}
			if e.Cells == nil {
				defaults.Add(row...)
			} else {
				points.Add(slices.Insert(row, 2, p.Setting)...)
			}
		}
		if e.Cells == nil {
			continue
		}
		row := []string{e.Name}
		for i, cell := range e.Cells {
			text := cell.String()
			if base == nil {
				cells.Head = append(cells.Head, fmt.Sprintf("k = %d at %.2f", cell.K, cell.Target))
			} else if over := cell.over(base[i]); over > 0 {
				text += " (" + times(over) + ")"
			}
			row = append(row, text)
		}
		cells.Add(row...)
		if base == nil {
			base = e.Cells
		}
	}

	section := s.section(c.notes())
	for _, k := range ks {
		section.Charts = append(section.Charts, c.chart(s, k))
	}
	isEmpty := func(t report.Table) bool { return t.Rows == nil }
	section.Tables = slices.DeleteFunc([]report.Table{cells, defaults, c.builds(), points}, isEmpty)
	return section
}

func (c Contest) chart(s Shape, k int) report.Chart {
	title := fmt.Sprintf("%s, k = %d", s.Name, k)
	chart := report.Chart{Title: title, X: "recall", StepX: 0.05, Y: "queries per second, one thread", LogY: true}
	for _, e := range c.Entries {
		if e.Cells == nil {
			continue
		}
		// Points come from several settings. The line joins those that no other point beats on both counts.
		series, fastest := report.Series{Name: e.Name, Bold: chart.Series == nil}, math.Inf(-1)
		for _, p := range slices.Backward(e.Points) {
			if p.K == k && p.QPS > fastest {
				series.Add(p.Recall, p.QPS)
				fastest = p.QPS
			}
		}
		chart.Series = append(chart.Series, series)
	}
	return chart
}

func (c Contest) builds() report.Table {
	t := newTable("Builds, on every core", "", "wall time", "CPU seconds", "MB")
	for _, e := range c.Entries {
		name := strings.TrimSpace(e.Name + " " + e.Version)
		for _, b := range e.Builds {
			row := []string{name, b.String(), figure(b.CPUSeconds), megabytes(b.Bytes)}
			if len(e.Builds) > 1 {
				row[0] += ", " + b.Variant
			}
			if b.Reused {
				row[1], row[2] = "reused", ""
			}
			t.Add(row...)
		}
	}
	return t
}

const buildMethod = "A build runs from the first row to a saved index. Its wall time is marked as disturbed if other " +
	"programs used over a fifth of a core meanwhile; its CPU seconds are then the better guide."

// page returns a report of one section.
func page(title string, m Machine, s report.Section, method ...string) report.Page {
	return report.Page{Title: title, Notes: m.notes(), Sections: []report.Section{s}, Method: method}
}

// section returns a section of tables about a data set.
func (s Shape) section(notes []string, tables ...report.Table) report.Section {
	return report.Section{Title: s.Name, Notes: append(s.notes(), notes...), Tables: tables}
}

func newTable(title string, head ...string) report.Table {
	return report.Table{Title: title, Head: head}
}

// figures returns a table of alternating names and values.
func figures(title string, pairs ...string) report.Table {
	return report.Table{Title: title, Rows: slices.Collect(slices.Chunk(pairs, 2))}
}

// slowdown returns the largest multiple, over k, of base's time that e takes at the highest target.
// It is zero if either falls short of it.
func slowdown(e, base Entry) (worst float64) {
	for i, cell := range e.Cells {
		if cell.Target == highestTarget {
			over := cell.over(base.Cells[i])
			if over == 0 {
				return 0
			}
			worst = max(worst, over)
		}
	}
	return worst
}

// recallLoss returns the most, over k, by which the recall of an entry with nothing to tune lies below base's.
func recallLoss(e, base Entry) float64 {
	loss := math.Inf(-1)
	for _, p := range e.Points {
		loss = max(loss, base.point(p.K).Recall-p.Recall)
	}
	return loss
}
