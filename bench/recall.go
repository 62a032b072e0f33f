package bench

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/reader"
)

// The numbers of hits, and the values of Query.Recall, at which each case is measured.
var (
	recallKs     = []int{1, 10, depth}
	recallsAsked = []float64{0.90, reader.DefaultRecall, 0.99}
)

// Cases describes a run of the Recall workload.
type Cases struct {
	Names  []string      // of those to run; none means all
	Rows   int           // the most of the data set's rows to use
	Second *Data         // for the mixed case; nil stands for synthetic data
	Audit  time.Duration // how long the live audit is measured for, in the plain case; 0 leaves it out
}

// CaseNames returns the names of the Recall workload's cases.
func CaseNames() (names []string) {
	for _, c := range recallCases {
		names = append(names, c.name)
	}
	return names
}

// RecallResult is the recall that searches reach, against that which they ask for.
type RecallResult struct {
	Machine   Machine      `json:"machine"`
	Data      Shape        `json:"data"`
	Cases     []CaseResult `json:"cases"`
	Own       *OwnVectors  `json:"own_vectors,omitempty"` // nil under dot, where another row may score more
	Audit     *Audited     `json:"audit,omitempty"`
	Misses    []string     `json:"misses"`
	Disturbed bool         `json:"disturbed"`
	Reads     ReadsUsed    `json:"reads"`
}

// A CaseResult gives the figures of one case. All but Reached are for a default Query with k = 10.
type CaseResult struct {
	Name     string    `json:"name"`
	About    string    `json:"about"`
	Segments int       `json:"segments"`
	Reached  []Reached `json:"reached"` // by k, and then by target
	Poor     float64   `json:"poor"`    // the share of queries with a recall under 0.7
	MS       float64   `json:"ms"`
	Probes   Cell      `json:"probes"` // the least Query.Probes that reaches the same recall, or else comes closest
	ExactMS  float64   `json:"exact_ms"`
}

// Reached is the mean recall for one k and one target.
type Reached struct {
	K      int     `json:"k"`
	Target float64 `json:"target"`
	Recall float64 `json:"recall"`
	Error  float64 `json:"standard_error"`
	Exact  float64 `json:"exact"` // the recall of an Exact search, which the column's precision limits
}

// OwnVectors counts the stored vectors that a default Query with k = 1 did not find, when they were its vector.
type OwnVectors struct {
	Searched int `json:"searched"`
	Missed   int `json:"missed"`
}

// Audited sets the live audit's figure beside the true recall of the same searches.
type Audited struct {
	Stats   segivf.AuditStats `json:"stats"`
	Outside float64           `json:"outside"`
	Share   float64           `json:"share_of_a_core"`
}

// Recall puts a data set in situations in which a search may miss its target, and measures what it reaches and costs.
func (r Runner) Recall(ctx context.Context, d *Data, o Cases) (_ *RecallResult, err error) {
	for _, name := range o.Names {
		if !slices.Contains(CaseNames(), name) {
			return nil, fmt.Errorf("there is no case named %q, only %s", name, strings.Join(CaseNames(), ", "))
		}
	}
	l, err := r.newLab(ctx, d, o)
	if err != nil {
		return nil, err
	}
	defer l.close(&err)
	result := &RecallResult{Data: l.data.Shape, Reads: ReadsUsed{}}
	for _, c := range recallCases {
		if len(o.Names) > 0 && !slices.Contains(o.Names, c.name) {
			continue
		}
		l.Progress = func(task string, done, total int) { r.progress(c.name+": "+task, done, total) }
		if err := result.run(ctx, l, c, o); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	result.Misses = result.misses()
	return result, nil
}

func (r Runner) newLab(ctx context.Context, d *Data, o Cases) (l *lab, err error) {
	const leastRows = 2 * depth
	if o.Rows < leastRows {
		return nil, fmt.Errorf("the cases need %d rows, and may use only %d", leastRows, o.Rows)
	}
	if err := d.atLeast(leastRows); err != nil {
		return nil, err
	}
	l = &lab{Runner: r, second: o.Second}
	l.rows, l.queries = d.sample(o.Rows)
	l.data, l.space = d.with(l.rows, l.queries), spaceOf(l.rows)
	if l.second == nil {
		// No flag is likely to have given the first data set this seed.
		l.second, err = Synthetic(len(l.rows), d.Dim, min(d.Queries, syntheticMaxQueries), math.MaxUint64)
		if err != nil {
			return nil, err
		}
	}
	return l, l.label(ctx)
}

func (result *RecallResult) run(ctx context.Context, l *lab, c recallCase, o Cases) error {
	e, err := c.prepare(l, ctx)
	if err != nil {
		return err
	}
	ix := l.index
	ix.data = e.data
	if err := ix.readIn(ctx); err != nil {
		return err
	}
	one := CaseResult{Name: c.name, About: c.about, Segments: len(ix.Stats().Segments)}
	recall, err := one.measureRecalls(ctx, l, e)
	if err != nil {
		return err
	}
	contest, err := one.measureTimes(ctx, l, e, recall)
	if err != nil {
		return err
	}
	result.Machine, result.Cases = ix.machine(), append(result.Cases, one)
	result.Disturbed = result.Disturbed || contest.Disturbed
	maps.Copy(result.Reads, contest.Reads)
	switch {
	case c.name == "plain" && o.Audit > 0:
		result.Audit, err = l.audit(ctx, recall, o.Audit)
	case c.name == "own-vector" && l.data.Metric != segivf.Dot:
		result.Own, err = l.ownVectors(ctx)
	}
	return err
}

// measureRecalls fills in Reached and Poor, and returns the recall of a default Query with k = 10.
func (c *CaseResult) measureRecalls(ctx context.Context, l *lab, e exam) (byDefault float64, err error) {
	exact, err := l.index.search(ctx, segivf.Query{K: depth, Filter: e.filter, Exact: true}, e.data.Queries, nil)
	if err != nil {
		return 0, err
	}
	for _, k := range slices.Backward(recallKs) {
		for q, rows := range exact.rows {
			exact.rows[q] = rows[:min(k, len(rows))]
		}
		var reached []Reached
		for _, target := range recallsAsked {
			l.progress("Measuring recall", len(c.Reached)+len(reached), len(recallKs)*len(recallsAsked))
			p, err := l.index.search(ctx, segivf.Query{K: k, Filter: e.filter, Recall: target}, e.data.Queries, nil)
			if err != nil {
				return 0, err
			}
			recalls := e.recalls(p.rows, k)
			mean, standardError := meanOf(recalls)
			reached = append(reached, Reached{k, target, mean, standardError, e.recall(exact.rows, k)})
			if k == 10 && target == reader.DefaultRecall {
				all := len(recalls)
				poor := slices.DeleteFunc(recalls, func(recall float64) bool { return recall >= poorRecall })
				byDefault, c.Poor = mean, ratio(float64(len(poor)), float64(all))
			}
		}
		c.Reached = append(reached, c.Reached...)
	}
	return byDefault, nil
}

// exactQueries is how many queries Exact is timed on. Its time hardly depends on the query.
const exactQueries = 50

// measureTimes times a default Query that has some recall, the values of Probes on either side of it, and Exact.
func (c *CaseResult) measureTimes(ctx context.Context, l *lab, e exam, recall float64) (Contest, error) {
	ix, q := l.index, segivf.Query{K: 10, Filter: e.filter, Recall: reader.DefaultRecall}
	timed := func(t *truth, q segivf.Query) *contender {
		return ix.fixed(fmt.Sprint("Probes ", q.Probes), t, []int{q.K},
			func(ctx context.Context, _, n int) (pass, error) { return ix.search(ctx, q, n, nil) })
	}
	few, exact := *e.truth, q
	few.data, exact.Exact = e.data.withQueries(e.data.queries[:min(exactQueries, e.data.Queries)]), true
	contenders := []*contender{timed(e.truth, q), timed(&few, exact)}

	l.progress("Finding Probes", 0, 1)
	pair, err := ix.byProbes("", e.truth, q).bisect(ctx, recall)
	if err != nil {
		return Contest{}, err
	}
	for _, t := range pair {
		q.Probes = int(t.setting.efforts[t.rung])
		contenders = append(contenders, timed(e.truth, q))
	}
	contest, err := l.contest(ctx, 1, contenders...)
	if err != nil {
		return Contest{}, err
	}
	for i, t := range pair {
		t.MS = contest.Entries[2+i].point(q.K).MS
	}
	c.MS, c.ExactMS = contest.Entries[0].point(q.K).MS, contest.Entries[1].point(q.K).MS
	c.Probes = cellOf(pair, recall)
	return contest, nil
}

// bisect returns the bracket of a recall among the efforts of a contender's one setting. If none
// reaches it, that is the least effort that does as well as the greatest.
func (c *contender) bisect(ctx context.Context, recall float64) ([]*trial, error) {
	s := &c.settings[0]
	high, err := c.trial(ctx, s, len(s.efforts)-1)
	if err != nil {
		return nil, err
	}
	var low *trial
	for goal, least := min(recall, high.Recall), 0; least < high.rung; {
		t, err := c.trial(ctx, s, (least+high.rung)/2)
		switch {
		case err != nil:
			return nil, err
		case t.Recall >= goal:
			high = t
		default:
			low, least = t, t.rung+1
		}
	}
	if low == nil || high.Recall < recall {
		return []*trial{high}, nil
	}
	return []*trial{low, high}, nil
}

// ownVectors searches for many more stored vectors than a case has queries, since a miss is rare.
func (l *lab) ownVectors(ctx context.Context) (*OwnVectors, error) {
	const searched = 10_000
	rows, queries := l.asQueries(sequence(len(l.rows)), searched)
	t := &truth{data: l.data.withQueries(queries), among: everyRow, nearest: slices.Collect(slices.Chunk(rows, 1))}
	l.index.data = t.data
	p, err := l.index.search(ctx, segivf.Query{K: 1}, len(queries), nil)
	missed := slices.DeleteFunc(t.recalls(p.rows, 1), func(recall float64) bool { return recall == 1 })
	return &OwnVectors{len(queries), len(missed)}, err
}

// audit repeats the index's queries, whose true recall is known, for some time with the live audit on.
func (l *lab) audit(ctx context.Context, outside float64, duration time.Duration) (*Audited, error) {
	ix := l.index
	ix.runner.Options.Audit = 1
	if _, err := ix.reopen(ctx); err != nil {
		return nil, err
	}
	start := time.Now()
	for time.Since(start) < duration {
		l.progress("Auditing", int(time.Since(start).Milliseconds()), int(duration.Milliseconds()))
		if _, err := ix.search(ctx, segivf.Query{K: 10}, ix.data.Queries, nil); err != nil {
			return nil, err
		}
	}
	stats := ix.Stats().Audit
	audited := &Audited{stats, outside, ratio(stats.Time.Seconds(), time.Since(start).Seconds())}
	ix.runner.Options.Audit = 0
	_, err := ix.reopen(ctx)
	return audited, err
}
