package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/simd"
)

// Comparison is segivf beside its peers on some data sets.
type Comparison struct {
	Machine Machine       `json:"machine"`
	Parts   []string      `json:"parts"`
	Sets    []ComparedSet `json:"sets"`
}

// ComparedSet is the part of a Comparison for one data set.
type ComparedSet struct {
	Data Shape `json:"data"`
	Contest
	AVX2    Contest         `json:"avx2,omitzero"`
	Exact   Contest         `json:"exact,omitzero"`
	Filters map[int]Contest `json:"filters,omitempty"` // by the percentage of the rows that match
}

// ComparedParts names what a Comparison can measure.
func ComparedParts() []string {
	return []string{"speed", "curves", "batch", "precisions", "avx2", "exact", "filters"}
}

// NewComparison returns an empty comparison of some of the ComparedParts. Speed is always one.
func NewComparison(parts []string) (*Comparison, error) {
	for _, part := range parts {
		if !slices.Contains(ComparedParts(), part) {
			return nil, fmt.Errorf("no part is named %q: there are %s", part, strings.Join(ComparedParts(), ", "))
		}
	}
	return &Comparison{Parts: parts}, nil
}

func (c *Comparison) has(part string) bool { return slices.Contains(c.Parts, part) }

// The names of segivf's entries.
const (
	singleName  = "segivf"
	byHandName  = "segivf by hand"
	batchName   = "segivf, a batch"
	defaultName = "segivf Search"
)

func precisionName(p segivf.Precision) string { return "segivf, " + p.String() }

// otherPrecisions are compared with the one in the runner's options.
var otherPrecisions = []segivf.Precision{segivf.Int6, segivf.Float16, segivf.Float32}

// A meeting is the indexes of one data set, segivf's and the peers', ready to search.
type meeting struct {
	Runner
	truth   *truth
	index   *index
	others  []*index // of other precisions
	running peerProcesses
}

// Compare builds segivf's indexes of the data, times them beside the peers, and adds the figures to c.
func (r Runner) Compare(ctx context.Context, c *Comparison, d *Data, peers []Peer) (err error) {
	m := &meeting{Runner: r}
	defer m.release(&err)
	if err := m.gather(ctx, c, d, peers); err != nil {
		return err
	}
	set := ComparedSet{Data: d.Shape}
	contenders, top := m.contenders(c)
	set.Contest, err = r.contest(ctx, top, contenders...)
	if err == nil && c.has("exact") {
		set.Exact, err = m.exact(ctx)
	}
	if err == nil && c.has("filters") {
		set.Filters, err = m.filters(ctx)
	}
	if err == nil && c.has("avx2") && simd.Active() == simd.AVX512 {
		err = m.heldToAVX2(ctx, &set, contenders)
	}
	if err == nil {
		c.Machine, c.Sets = m.index.machine(), append(c.Sets, set)
	}
	return err
}

func (m *meeting) gather(ctx context.Context, c *Comparison, d *Data, peers []Peer) (err error) {
	m.truth, err = m.Runner.truth(ctx, d)
	if err != nil {
		return err
	}
	m.index, err = m.build(ctx, d, nil)
	if err != nil {
		return err
	}
	for _, precision := range otherPrecisions {
		wanted := c.has("precisions") || c.has("exact") && precision == segivf.Float32
		if !wanted || precision == m.index.precision() {
			continue
		}
		other := m.beside(precision.String())
		other.Options.Precision = precision
		if precision == segivf.Int6 {
			other.Options.Coarse = segivf.RaBitQ // it takes no other
		}
		ix, err := other.build(ctx, d, nil)
		if err != nil {
			return err
		}
		m.others = append(m.others, ix)
	}
	m.running, err = m.startPeers(ctx, peers)
	return err
}

// beside returns a runner for a further index, which is kept next to r's if that is kept.
func (r Runner) beside(name string) Runner {
	if r.Keep != "" {
		r.Keep += "-" + name
	}
	return r
}

func (m *meeting) release(err *error) {
	m.running.stop(err)
	for _, ix := range append(m.others, m.index) {
		if ix != nil {
			ix.release(err)
		}
	}
}

// contenders returns those of the main contest, and the top of their curves.
func (m *meeting) contenders(c *Comparison) (contenders []*contender, top float64) {
	ix, t := m.index, m.truth
	single := ix.byRecall(singleName, t)
	single.builds = []Build{ix.built}
	contenders = []*contender{single, ix.byProbes(byHandName, t), ix.byDefault(defaultName, t)}
	if c.has("curves") {
		top = curveTop
		reranks := []segivf.Query{
			{K: 10, Rerank: 30}, {K: 10, Rerank: 80}, {K: depth, Rerank: 150}, {K: depth, Rerank: 300},
		}
		contenders[1].settings = append(contenders[1].settings, ix.byProbes("", t, reranks...).settings...)
		contenders = append(contenders, ix.byBatch("segivf SearchBatch", t))
	}
	if c.has("batch") {
		contenders = append(contenders, ix.byRecallOf(batchName, t, ks, ix.searchBatch))
	}
	if c.has("precisions") {
		for _, other := range m.others {
			entry := other.byEither(precisionName(other.precision()), t)
			entry.builds = []Build{other.built}
			contenders = append(contenders, entry)
		}
	}
	for _, peer := range m.running.contenders(t, keeping(100)) {
		peer.builds = peer.peer.hello.Builds
		contenders = append(contenders, peer)
	}
	return contenders, top
}

// exact times a batch that scores every row.
func (m *meeting) exact(ctx context.Context) (Contest, error) {
	var contenders []*contender
	for _, ix := range append([]*index{m.index}, m.others...) {
		precision := ix.precision()
		if precision != segivf.Int8 && precision != segivf.Float32 {
			continue
		}
		contenders = append(contenders, ix.fixed(precisionName(precision), m.truth, ks[:1],
			func(ctx context.Context, k, n int) (pass, error) {
				return ix.searchBatch(ctx, segivf.Query{K: k, Exact: true, Threads: 1}, n)
			}))
	}
	flat := m.running.contenders(m.truth, func(s peerSetting) bool { return s.Knob == "" })
	r := m.Runner
	r.Timing /= 4
	return r.contest(ctx, noCurve, append(contenders, flat...)...)
}

// withinReach is how many times as long as the fastest peer another may take, and be timed under AVX2 too.
// None slows by so much that a slower one could overtake it.
const withinReach = 2.5

// heldToAVX2 runs the main contest again for segivf and the fastest peers, all without AVX-512.
func (m *meeting) heldToAVX2(ctx context.Context, set *ComparedSet, before []*contender) (err error) {
	var contenders []*contender
	var peers []Peer
	for i, c := range before {
		near := func(k int) bool {
			cell := set.Entries[i].cell(k)
			return cell.reached() && cell.MS <= withinReach*set.fastestPeer(k).cell(k).MS
		}
		if c.name == singleName || c.name == byHandName {
			contenders = append(contenders,
				&contender{name: c.name, truth: c.truth, index: c.index, settings: c.settings, sweep: c.sweep})
		} else if c.peer != nil && slices.ContainsFunc(ks, near) {
			peers = append(peers, c.peer.peer)
		}
	}
	m.running.stop(&err)
	m.running = nil
	if err != nil {
		return err
	}
	m.running, err = m.startPeers(ctx, peers, "--avx2")
	if err != nil {
		return err
	}
	contenders = append(contenders, m.running.contenders(m.truth, keeping(100))...)
	if err := m.index.awaitIdle(ctx); err != nil {
		return err
	}
	defer simd.Use(simd.AVX2)()
	r := m.Runner
	r.Timing /= 2
	set.AVX2, err = r.contest(ctx, noCurve, contenders...)
	if err != nil {
		return err
	}
	for i, c := range contenders {
		if c.peer == nil {
			continue
		}
		set.AVX2.Entries[i].Unheld = !c.peer.hello.Held
		if err := c.checkRecalls(ctx, &set.Data); err != nil {
			return err
		}
	}
	return nil
}

// checkRecalls warns if other kernels don't give the recalls that the contender's sweep has.
func (c *contender) checkRecalls(ctx context.Context, s *Shape) error {
	const rounding = 0.003
	for _, pair := range c.brackets {
		t := pair[len(pair)-1]
		recall, err := c.recall(ctx, t.setting, t.rung)
		if err != nil {
			return err
		}
		if math.Abs(recall-t.Recall) > rounding {
			const warning = "Under AVX2 %s (%s) has a recall of %s, and was taken to have %s."
			s.Warnings = append(s.Warnings, fmt.Sprintf(warning, c.name, t.Setting, share(recall), share(t.Recall)))
		}
	}
	return nil
}
