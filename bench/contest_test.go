package bench

import (
	"context"
	"math"
	"testing"
)

// modelled returns a setting for k = 100 that finds so many of the true neighbours, and takes so
// many milliseconds, at each effort.
func modelled(t *truth, name string, found, ms func(effort float64) float64) setting {
	return setting{name: name, k: depth, knob: "effort", efforts: ladder(1, 1000),
		run: func(_ context.Context, effort float64, n int, _ bool) (pass, error) {
			p := pass{seconds: ms(effort) * float64(n) / 1000}
			for q := range n {
				p.rows = append(p.rows, t.nearest[q][:min(int(found(effort)), depth)])
			}
			return p, nil
		}}
}

func TestContestFindsTheTimeAtEachTarget(t *testing.T) {
	truth := must(Runner{}.truth(t.Context(), must(Synthetic(200, 8, 2, 1))(t)))(t)
	var dearest float64
	rising := func(effort float64) float64 { return 2 * effort }
	capped := func(effort float64) float64 {
		dearest = max(dearest, effort)
		return min(8*effort, 92)
	}
	// Time doubles with each 0.1 of recall, as interpolation assumes.
	doubling := func(at90 float64, found func(float64) float64) func(float64) float64 {
		return func(effort float64) float64 { return at90 * math.Exp2((min(found(effort), depth)-90)/10) }
	}
	quick := modelled(truth, "quick", capped, doubling(1, capped))
	result := must(Runner{}.contest(t.Context(), 0.99,
		&contender{truth: truth, settings: []setting{
			modelled(truth, "slow", rising, doubling(8, rising)), quick,
			modelled(truth, "deep", rising, doubling(2, rising)),
		}},
		&contender{truth: truth, settings: []setting{quick}},
		&contender{
			truth: truth, settings: []setting{modelled(truth, "sure", func(float64) float64 { return 99 }, rising)},
		},
	))(t)

	for i, want := range [][]string{{"1.00", "2.83"}, {"1.00", "stops at 0.920"}, {"2.00 at 0.99", "2.00 at 0.99"}} {
		for target, cell := range result.Entries[i].Cells {
			if cell.String() != want[target] {
				t.Errorf("contender %d: got %s (%s), want %s", i, cell, cell.Setting, want[target])
			}
		}
	}
	if dearest > 100 {
		t.Errorf("a setting that levels off at effort 12 was tried at %g", dearest)
	}
	if got := slowdown(result.Entries[1], result.Entries[0]); got != 0 {
		t.Errorf("a contender that stops short has a slowdown of %g", got)
	}
}

func TestAKeptSweepSparesSettingsThatWereOutpaced(t *testing.T) {
	truth := must(Runner{}.truth(t.Context(), must(Synthetic(200, 8, 2, 1))(t)))(t)
	runs, kept := map[string]int{}, newSweep()
	for _, closeMS := range []float64{1.1, 0.9} {
		clear(runs)
		c := &contender{truth: truth, sweep: kept}
		for name, ms := range map[string]float64{"slow": 2, "best": 1, "close": closeMS} {
			c.settings = append(c.settings, modelled(truth, name, func(effort float64) float64 { return 10 * effort },
				func(float64) float64 {
					runs[name]++
					return ms
				}))
		}
		cells := must(Runner{}.contest(t.Context(), noCurve, c))(t).Entries[0].Cells
		if len(cells) != 1 || math.Abs(cells[0].MS-min(closeMS, 1)) > 1e-9 {
			t.Errorf("where the close setting takes %g, the cells are %+v", closeMS, cells)
		}
	}
	if runs["slow"] > 0 {
		t.Errorf("the second contest ran the slow setting %d times", runs["slow"])
	}
}
