package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/segivf/segivf"
)

// The rates keep the server and its client within about a third of a core, so that no queue hides a trend.
const (
	soakQueryInterval  = 10 * time.Millisecond
	soakChangeInterval = 200 * time.Millisecond
	soakConnections    = 4
	// A change upserts up to smallChange points, and so goes to the log. One in largeChanges upserts largeChange.
	smallChange, largeChange, largeChanges = 30, 500, 50
	// The long life is sampled in so many equal periods. A short one lasts up to two of those.
	soakPeriods = 18
	// No period is shorter, since its checks would take most of the time.
	shortestPeriod = 500 * time.Millisecond
	// A kill comes up to this long after the start of a run of writes.
	soakKillWithin = 50 * time.Millisecond
	// soakProbes is how many queries of each kind are held against exact answers after a period.
	soakProbes = 20
)

const soakMethod = "The collection has a dense, a text and a sparse column, and three quarters of the rows. Each " +
	"second brings 100 queries, which are dense, filtered, text, sparse and hybrid in turn, and 5 changes, each of " +
	"which upserts 1 to 30 points, or now and then 500, and deletes as many as it adds. In the first and the last " +
	"quarter of the time the server is killed at random, in the midst of writes; the half between is one life. " +
	"After each start, and at the end of that life, every point's payload and vectors are compared with what was " +
	"acknowledged. No hit may be of a version that had been replaced. A wait runs from when a request was due. " +
	"After each period, writes pause while 20 queries are held against exact answers in float64, with and " +
	"without a filter. A trend is the median of the first third of the long life's periods, and that of the last. " +
	"For mappings it is their peak."

// soak is one run of that workload.
type soak struct {
	Runner
	hosting
	model   *soakModel
	result  *SoakResult
	random  *rand.Rand
	period  time.Duration
	elapsed time.Duration // of traffic
	changes int
	cut     soakWrite // the write that the last kill left without an answer
}

// Soak keeps the server under mixed traffic at a steady size, and kills it now and then. The result's Err says
// whether it held.
func (r Runner) Soak(ctx context.Context, d *Data, o ServeOptions) (*SoakResult, error) {
	if err := d.atLeast(2 * largeChange); err != nil {
		return nil, err
	}
	result := &SoakResult{Machine: thisMachine(), Data: d.Shape}
	return result, o.inScratch(func(o hosting) error {
		s := newSoak(r, o, d, result)
		err := s.create()
		if err == nil {
			err = s.run(ctx, func(h *host) error { return s.load(ctx, h) })
		}
		for _, part := range []func(context.Context) error{s.shortLives, s.longLife, s.shortLives} {
			if err == nil {
				err = part(ctx)
			}
		}
		if err == nil {
			err = s.run(ctx, func(h *host) error { return s.model.compare(ctx, h, s.cut, &result.Faults) })
		}
		if err != nil {
			return fmt.Errorf("after %v of traffic and %d kills: %w", s.elapsed, result.Kills, err)
		}
		result.Seconds, result.Writes = s.elapsed.Seconds(), s.model.sent
		result.Checks = result.judge()
		return nil
	})
}

func newSoak(r Runner, o hosting, d *Data, result *SoakResult) *soak {
	o.onError = func(line string) {
		result.LoggedErrors, result.FirstLogged = result.LoggedErrors+1, cmp.Or(result.FirstLogged, line)
	}
	return &soak{
		Runner: r, hosting: o, model: newSoakModel(d), result: result, random: rand.New(rand.NewPCG(1, 2)),
		period: max(o.Duration/2/soakPeriods, shortestPeriod),
	}
}

// create makes the collection through the library, since no client can make a text column.
func (s *soak) create() error {
	d := s.model.data
	ix, err := segivf.Open(filepath.Join(s.dir, servedName), segivf.Options{Columns: map[string]segivf.Column{
		"":       {Dim: d.Dim, Metric: d.Metric, Precision: segivf.Float32},
		"body":   {Kind: segivf.TextColumn},
		"sparse": {Kind: segivf.SparseColumn, IDF: true},
	}})
	if err != nil {
		return err
	}
	return ix.Close()
}

func (s *soak) load(ctx context.Context, h *host) error {
	for ids := range slices.Chunk(sequence(s.model.churn.live), largeChange) {
		s.progress("Loading", ids[0], s.model.churn.live)
		if _, err := s.model.write(ctx, h, ids, false); err != nil {
			return err
		}
	}
	return nil
}

// shortLives fill a quarter of the duration.
func (s *soak) shortLives(ctx context.Context) error {
	for left := s.Duration / 4; left > 0; {
		length := min(max(time.Duration(s.random.Int64N(int64(2*s.period))), shortestPeriod), left)
		left -= length
		if err := s.life(ctx, func(h *host) error { return s.sample(ctx, h, length, false) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) longLife(ctx context.Context) error {
	return s.life(ctx, func(h *host) error {
		for range max(s.Duration/2/s.period, 1) {
			if err := s.sample(ctx, h, s.period, true); err != nil {
				return err
			}
		}
		return s.model.compare(ctx, h, soakWrite{}, &s.result.Faults)
	})
}

// life starts a server, sees what the last one left, and after work kills it in the midst of writes.
func (s *soak) life(ctx context.Context, work func(*host) error) error {
	return s.run(ctx, func(h *host) error {
		if err := s.model.compare(ctx, h, s.cut, &s.result.Faults); err != nil {
			return err
		}
		if err := work(h); err != nil {
			return err
		}
		killed := make(chan struct{})
		timer := time.AfterFunc(time.Duration(s.random.Int64N(int64(soakKillWithin))), func() {
			close(killed)
			_ = h.process.Process.Kill() // it fails only if the process has ended
		})
		defer timer.Stop()
		var err error
		for err == nil {
			s.cut, err = s.change(ctx, h)
		}
		select {
		case <-killed:
			s.result.Kills++
			return ctx.Err()
		default:
			return err
		}
	})
}

func (s *soak) change(ctx context.Context, h *host) (soakWrite, error) {
	s.changes++
	if s.changes%largeChanges == 0 {
		return s.model.change(ctx, h, largeChange)
	}
	return s.model.change(ctx, h, 1+s.random.IntN(smallChange))
}

// query returns the nth query of a period.
func (s *soak) query(n int) string {
	random, queries := rand.New(rand.NewPCG(uint64(s.elapsed), uint64(n))), s.model.data.queries
	// A text has the commonest word, so that it always has hits.
	dense, text := denseQuery(queries[random.IntN(len(queries))]), soakWord(0)+" "+soakText(random, 3)
	kinds := []string{
		dense,
		dense + groupFilter(random.IntN(soakGroups)),
		// No cache has seen this filter.
		fmt.Sprintf(`%s,"filter":{"must":{"key":"group","range":{"gt":%v}}}`, dense, random.Float64()*soakGroups/2),
		textQuery("body", text),
		textQuery("sparse", text),
		fmt.Sprintf(`"prefetch":[{%s},{%s}],"query":{"fusion":"rrf"}`, dense, textQuery("body", text)),
	}
	return kinds[n%len(kinds)]
}

// sample sends a period's traffic, and then measures the server and its answers.
func (s *soak) sample(ctx context.Context, h *host, length time.Duration, longLife bool) error {
	s.progress("Soaking", int(s.elapsed.Milliseconds()), int(s.Duration.Milliseconds()))
	var (
		changes Outcome
		writer  sync.WaitGroup
	)
	cpuBefore, steps, usage := h.cpuSeconds(), s.model.sent, startUsage()
	writer.Go(func() {
		changes = traffic{connections: 1, duration: length, interval: soakChangeInterval}.run(ctx, func(int) error {
			_, err := s.change(ctx, h)
			return err
		})
	})
	paced := traffic{connections: soakConnections, duration: length, interval: soakQueryInterval}
	queries := paced.run(ctx, func(n int) error {
		_, err := s.model.search(ctx, h, s.query(n))
		return err
	})
	writer.Wait()
	if err := cmp.Or(ctx.Err(), changes.failure(), queries.failure()); err != nil {
		return err
	}
	s.elapsed, s.result.Queries = s.elapsed+length, s.result.Queries+queries.Done
	cpu, used := h.cpuSeconds()-cpuBefore, usage()
	sample := SoakSample{
		Seconds: s.elapsed.Seconds(), LongLife: longLife,
		Queries: percentiles(queries.times), Changes: percentiles(changes.times),
		QueryWait: ms(queries.longestWait), ChangeWait: ms(changes.longestWait),
		CPU:    1000 * ratio(cpu, float64(queries.Done+s.model.sent-steps)),
		Others: ratio(max(used.OtherCPUSeconds-cpu, 0), used.Seconds),
	}
	err := errors.Join(sample.readProcess(ctx, h, s.dir), sample.readDisk(s.dir), s.probe(ctx, h, &sample))
	s.result.Samples = append(s.result.Samples, sample)
	return err
}

func (s *soak) probe(ctx context.Context, h *host, sample *SoakSample) (err error) {
	d := s.model.data
	queries, ids := make([][]float32, soakProbes), make([]int, soakProbes)
	for i := range soakProbes {
		queries[i], ids[i] = d.queries[s.random.IntN(d.Queries)], s.random.IntN(d.Rows)
	}
	sample.Recall, sample.FilteredRecall, err = s.model.recall(ctx, h, queries)
	return errors.Join(err, s.model.findByWords(ctx, h, ids))
}

func (s *SoakSample) readProcess(ctx context.Context, h *host, dir string) error {
	s.Memory = float64(h.memory()) / 1e6
	mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", h.process.Process.Pid)) // only Linux has it
	// The kernel resolves symbolic links, so only the end of the path is sure to match.
	s.Mappings = float64(strings.Count(string(mappings), filepath.Join(filepath.Base(dir), servedName)))

	metrics, err := h.send(ctx, http.MethodGet, "/metrics", nil)
	series := map[string]*float64{
		"process_open_fds": &s.Descriptors, "go_goroutines": &s.Goroutines,
		"segivf_collection_recall": &s.AuditedRecall, "segivf_collection_audit_seconds_total": &s.AuditSeconds,
	}
	for line := range strings.Lines(string(metrics)) {
		labelled, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, _, _ := strings.Cut(labelled, "{")
		if into := series[name]; into != nil && err == nil {
			*into, err = strconv.ParseFloat(value, 64)
		}
	}
	return err
}

func (s *SoakSample) readDisk(dir string) error {
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if file, err := entry.Info(); err == nil { // a merge may just have removed it
			s.Files, s.Disk = s.Files+1, s.Disk+float64(file.Size())/1e6
		}
		return nil
	})
}
