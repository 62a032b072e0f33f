package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// targets are the recalls at which times are compared.
var targets = []float64{0.90, highestTarget}

const highestTarget = 0.95

// A pass is one run through the first so many queries.
type pass struct {
	seconds float64
	calls   []time.Duration // nil if the queries went in one call
	rows    [][]int
	// segivf's read path, and the reason for it
	reads, reason string
}

// A setting is one way to search, with one knob left free that buys recall with time.
type setting struct {
	name    string
	k       int
	knob    string    // empty if there is none
	efforts []float64 // the knob's values, rising
	// run searches the first n queries. It may leave out the rows if they aren't wanted.
	run func(ctx context.Context, effort float64, n int, wantRows bool) (pass, error)
}

func (s setting) label(rung int) string {
	if s.knob == "" {
		return s.name
	}
	return strings.TrimPrefix(fmt.Sprintf("%s, %s %g", s.name, s.knob, s.efforts[rung]), ", ")
}

// ladder returns whole numbers from least to most that double in about three rungs.
func ladder(least, most int) []float64 {
	var efforts []float64
	for effort := float64(least); effort < float64(most); effort = max(effort+1, math.Round(effort*1.26)) {
		efforts = append(efforts, effort)
	}
	return append(efforts, float64(most))
}

// A contender is an index and the settings in which it may be searched.
type contender struct {
	name     string
	truth    *truth
	index    *index // nil for a peer
	peer     *peerProcess
	builds   []Build
	settings []setting
	sweep    *sweep
	// mostQueries, unless it is zero, spares a slow contender the rest.
	mostQueries int

	targets  []float64
	finals   []*trial   // what is timed over all the queries
	brackets [][]*trial // of finals, for each k and then each target
}

// A sweep is what is known of a contender's settings, by their keys. A peer's is kept from run to run.
type sweep struct {
	Recalls map[string]float64 `json:"recalls"`
	HeatMS  map[string]float64 `json:"heat_ms"` // the best time in any heat
}

func newSweep() *sweep { return &sweep{map[string]float64{}, map[string]float64{}} }

func (c *contender) queries() int {
	return min(c.truth.data.Queries, cmp.Or(c.mostQueries, math.MaxInt))
}

func (c *contender) key(s *setting, rung int) string {
	return fmt.Sprintf("%s, k %d, %d queries, %s", c.truth.name, s.k, c.queries(), s.label(rung))
}

// recall measures a setting at one effort.
func (c *contender) recall(ctx context.Context, s *setting, rung int) (float64, error) {
	p, err := s.run(ctx, s.efforts[rung], c.queries(), true)
	return c.truth.recall(p.rows, s.k), err
}

// fixed returns a contender with nothing to tune.
func (ix *index) fixed(
	name string, t *truth, ks []int, run func(ctx context.Context, k, n int) (pass, error),
) *contender {
	c := &contender{name: name, truth: t, index: ix}
	for _, k := range ks {
		c.settings = append(c.settings, setting{k: k, efforts: []float64{0},
			run: func(ctx context.Context, _ float64, n int, _ bool) (pass, error) { return run(ctx, k, n) }})
	}
	return c
}

// A trial is a setting at one effort, with the best time seen for it.
type trial struct {
	Point
	setting *setting
	rung    int
	reason  string // for the read path
	decides bool   // a time at a target is read from it
}

// minTiming is how long a quick trial is repeated for, since its first pass meets cold caches.
const minTiming = 30 * time.Millisecond

func (t *trial) time(ctx context.Context, n int, atLeast time.Duration) error {
	for start := time.Now(); ; {
		p, err := t.setting.run(ctx, t.setting.efforts[t.rung], n, false)
		if err != nil {
			return err
		}
		if took := p.seconds * 1000 / float64(n); t.MS == 0 || took < t.MS {
			t.MS, t.QPS, t.Latency = took, ratio(1000, took), percentiles(p.calls)
			t.Reads, t.reason = p.reads, p.reason
		}
		if time.Since(start) >= atLeast {
			return nil
		}
	}
}

func (c *contender) trial(ctx context.Context, s *setting, rung int) (*trial, error) {
	if c.sweep == nil {
		c.sweep = newSweep()
	}
	key := c.key(s, rung)
	if _, known := c.sweep.Recalls[key]; !known {
		recall, err := c.recall(ctx, s, rung)
		if err != nil {
			return nil, err
		}
		c.sweep.Recalls[key] = recall
	}
	point := Point{K: s.k, Setting: s.label(rung), Recall: c.sweep.Recalls[key]}
	return &trial{Point: point, setting: s, rung: rung}, nil
}

// survey measures the recall of enough of a setting's efforts to reach top, if it can, and to have
// neighbouring rungs on either side of each target. It returns them by rising effort.
func (c *contender) survey(ctx context.Context, s *setting, top float64) ([]*trial, error) {
	seen := map[int]*trial{}
	stride := 3
	if len(s.efforts) <= len(recallTargets) {
		stride = 1
	}
	var last, lastGain float64
	for rung, below := 0, 0; ; below, rung = rung, min(rung+stride, len(s.efforts)-1) {
		t, err := c.trial(ctx, s, rung)
		if err != nil {
			return nil, err
		}
		seen[rung] = t
		next := top
		for _, target := range slices.Backward(c.targets) {
			if t.Recall < target {
				next = target
				continue
			}
			for between := below + 1; between < rung && seen[between-1].Recall < target; between++ {
				seen[between], err = c.trial(ctx, s, between)
				if err != nil {
					return nil, err
				}
			}
		}
		// A shortlist that is too short levels off, and its last rungs are the dearest of all.
		gain := t.Recall - last
		levelled := stride > 1 && rung > stride && gain < lastGain/2 && t.Recall+3*gain < next
		if t.Recall >= top || levelled || rung == len(s.efforts)-1 {
			break
		}
		last, lastGain = t.Recall, gain
	}
	var trials []*trial
	for _, rung := range slices.Sorted(maps.Keys(seen)) {
		trials = append(trials, seen[rung])
	}
	return trials, nil
}

// bracket returns the first trial that reaches the target, after the one before it if there is one.
// If none does, it returns the one that comes closest.
func bracket(trials []*trial, target float64) []*trial {
	closest := 0
	for i, t := range trials {
		if t.Recall >= target {
			return trials[max(i-1, 0) : i+1]
		}
		if t.Recall > trials[closest].Recall {
			closest = i
		}
	}
	return trials[closest : closest+1]
}

// cellOf reads the time at a target from its bracket, with the logarithm of time linear in recall.
func cellOf(bracket []*trial, target float64) Cell {
	low, high := bracket[0], bracket[len(bracket)-1]
	cell := Cell{K: high.K, Target: target, Recall: high.Recall, MS: high.MS, Setting: high.Setting}
	if low != high && low.MS > 0 {
		cell.Recall, cell.MS = target, low.MS*math.Pow(high.MS/low.MS, (target-low.Recall)/(high.Recall-low.Recall))
	}
	return cell
}

// outpaced is how many times as long as the best a setting must have taken to be left out of later heats.
// More costs time, and less lets a disturbed heat rule out the best.
const outpaced = 1.3

// runners returns the trials, around a target, of the settings that may be the fastest there.
func (c *contender) runners(surveys [][]*trial, target float64) []*trial {
	pairs, earlier, best := make([][]*trial, len(surveys)), make([]float64, len(surveys)), math.Inf(1)
	for i, trials := range surveys {
		pair := bracket(trials, target)
		if !cellOf(pair, target).reached() {
			continue
		}
		pairs[i] = pair
		var timed []*trial
		for _, t := range pair {
			if took, known := c.sweep.HeatMS[c.key(t.setting, t.rung)]; known {
				timed = append(timed, &trial{Point: Point{Recall: t.Recall, MS: took}})
			}
		}
		if len(timed) == len(pair) {
			earlier[i] = cellOf(timed, target).MS
			best = min(best, earlier[i])
		}
	}
	var runners []*trial
	for i, pair := range pairs {
		if earlier[i] <= outpaced*best {
			runners = append(runners, pair...)
		}
	}
	return runners
}

// heats picks, for each target, the fastest of some settings of one k, and returns its index.
func (c *contender) heats(ctx context.Context, surveys [][]*trial) ([]int, error) {
	winners := make([]int, len(c.targets))
	if len(surveys) == 1 {
		return winners, nil
	}
	for i, target := range c.targets {
		runners := c.runners(surveys, target)
		if err := c.race(ctx, runners); err != nil {
			return nil, err
		}
		best := Cell{Target: target}
		for s, trials := range surveys {
			pair := bracket(trials, target)
			if cell := cellOf(pair, target); cell.beats(best) && (runners == nil || slices.Contains(runners, pair[0])) {
				winners[i], best = s, cell
			}
		}
	}
	return winners, nil
}

// race times some trials in turn, three times over.
func (c *contender) race(ctx context.Context, runners []*trial) error {
	if len(runners) == 0 {
		return nil
	}
	// All run the same queries: as many as the first can do in about minTiming, and 100 at least.
	sample, n := *runners[0], min(100, c.queries())
	if err := sample.time(ctx, n, 0); err != nil {
		return err
	}
	n = min(max(n, int(ratio(ms(minTiming), sample.MS))), c.queries())
	for _, t := range slices.Concat(runners, runners, runners) {
		if err := t.time(ctx, n, 0); err != nil {
			return err
		}
		key := c.key(t.setting, t.rung)
		c.sweep.HeatMS[key] = min(t.MS, cmp.Or(c.sweep.HeatMS[key], t.MS))
	}
	return nil
}

// A curve's points start at a recall that someone might use, and end a little above the highest target.
const curveBottom, curveTop = 0.75, 0.97

// noCurve, as a curve's top, asks for the time at the highest target and no more.
const noCurve = 0

// qualify finds the contender's finals: the best setting for each k and target, and a curve up to top.
func (c *contender) qualify(ctx context.Context, top float64) error {
	c.targets = targets
	if top == noCurve {
		c.targets = []float64{highestTarget}
	}
	for _, k := range ks {
		var surveys [][]*trial
		for i := range c.settings {
			if s := &c.settings[i]; s.k == k {
				trials, err := c.survey(ctx, s, highestTarget)
				if err != nil {
					return err
				}
				surveys = append(surveys, trials)
			}
		}
		if surveys == nil {
			continue
		}
		if only := surveys[0][0]; only.setting.knob == "" {
			c.enter(only).decides = true
			continue
		}
		winners, err := c.heats(ctx, surveys)
		if err != nil {
			return err
		}
		for i, target := range c.targets {
			var pair []*trial
			for _, t := range bracket(surveys[winners[i]], target) {
				t = c.enter(t)
				t.decides, pair = true, append(pair, t)
			}
			c.brackets = append(c.brackets, pair)
		}
		if top == noCurve {
			continue
		}
		curve, err := c.survey(ctx, surveys[winners[len(winners)-1]][0].setting, top)
		if err != nil {
			return err
		}
		for _, t := range curve {
			if t.Recall >= curveBottom {
				c.enter(t)
			}
		}
	}
	return nil
}

// enter returns the final that is the same as t, which it adds, without its time, if there is none.
func (c *contender) enter(t *trial) *trial {
	for _, final := range c.finals {
		if final.setting == t.setting && final.rung == t.rung {
			return final
		}
	}
	t.MS = 0
	c.finals = append(c.finals, t)
	return t
}

// contest tunes the contenders and times them in alternation, so that a change in the machine's
// speed meets them all. Curves run up to a recall of top.
func (r Runner) contest(ctx context.Context, top float64, contenders ...*contender) (Contest, error) {
	var indexes []*index
	for _, c := range contenders {
		if c.index != nil && !slices.Contains(indexes, c.index) {
			r.progress("Reading the index in", 0, 1)
			if err := c.index.readIn(ctx); err != nil {
				return Contest{}, err
			}
			indexes = append(indexes, c.index)
		}
	}
	for i, c := range contenders {
		r.progress("Finding settings", i, len(contenders))
		if err := c.qualify(ctx, top); err != nil {
			return Contest{}, fmt.Errorf("%s: %w", c.name, err)
		}
	}

	result := Contest{Reads: ReadsUsed{}}
	usage := startUsage()
	for ; result.Rounds < 2 || usage().Seconds < r.Timing.Seconds(); result.Rounds++ {
		for _, k := range ks {
			for _, c := range contenders {
				r.progress("Timing searches", int(usage().Seconds*1000), int(r.Timing.Milliseconds()))
				if c.index != nil {
					if err := c.index.keepIn(ctx); err != nil {
						return Contest{}, err
					}
				}
				for _, t := range c.finals {
					if t.K != k || !t.decides && result.Rounds > 0 {
						continue
					}
					if err := t.time(ctx, c.queries(), min(minTiming, r.Timing/100)); err != nil {
						return Contest{}, fmt.Errorf("%s: %w", c.name, err)
					}
				}
			}
		}
	}
	// A peer searches in another process, but there is only ever one thread at work.
	u := usage()
	u.OtherCPUSeconds += u.CPUSeconds - u.Seconds
	result.Disturbed = u.disturbed()

	for _, c := range contenders {
		entry := Entry{Name: c.name, Builds: c.builds}
		if p := c.peer; p != nil {
			entry.Peer, entry.Version, entry.CallMS = true, p.hello.Version, 1000*p.hello.CallSeconds
		}
		for _, t := range c.finals {
			entry.Points = append(entry.Points, t.Point)
			if t.Reads != "" {
				result.Reads[t.Reads] = t.reason
			}
		}
		byRecall := func(a, b Point) int { return cmp.Or(a.K-b.K, cmp.Compare(a.Recall, b.Recall)) }
		slices.SortStableFunc(entry.Points, byRecall)
		for i, pair := range c.brackets {
			entry.Cells = append(entry.Cells, cellOf(pair, c.targets[i%len(c.targets)]))
		}
		result.Entries = append(result.Entries, entry)
	}
	return result, nil
}
