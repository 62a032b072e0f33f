package bench

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segivf/segivf"
)

// TestHost is the server of the tests below, which run it as another process.
func TestHost(t *testing.T) {
	if flag.NArg() == 0 {
		t.Skip("it needs a folder to serve")
	}
	if err := Host(flag.Args(), os.Stdin, os.Stdout); err != nil {
		t.Fatal(err)
	}
}

func smallServe() (*Data, ServeOptions) {
	d := &Data{Shape: Shape{Rows: 700, Dim: 8, Metric: segivf.L2}, vector: func(row int, room []float32) []float32 {
		random := rand.New(rand.NewPCG(1, uint64(row)))
		for i := range room {
			room[i] = random.Float32()
		}
		return room
	}}
	return d.withQueries([][]float32{d.vector(3, make([]float32, d.Dim))}), ServeOptions{
		Host: []string{os.Args[0], "-test.run=^TestHost$"}, Connections: 16, Duration: 300 * time.Millisecond,
	}
}

// scripted hosts a shell script in place of a server.
func scripted(t *testing.T, script string) hosting {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip(err)
	}
	return hosting{ServeOptions: ServeOptions{Host: []string{"sh", "-c", script}}}
}

func TestAServerInheritsNoFlags(t *testing.T) {
	t.Setenv("SEGIVF_LOG_LEVEL", "warn")
	t.Setenv("SEGIVF_KERNELS", "kept")
	o := scripted(t, `printf '{"url":"%s"}\n' "$SEGIVF_LOG_LEVEL,$SEGIVF_KERNELS"`)
	must(0, o.run(t.Context(), func(h *host) error {
		if h.url != ",kept" {
			t.Errorf("the server has the values %q", h.url)
		}
		return nil
	}))(t)
}

func TestTheWaitForAServerEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := scripted(t, `echo '{"level":"ERROR"}'; exec cat`)
	o.onError = func(string) { cancel() }
	if err := o.run(ctx, func(*host) error { return nil }); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestErrorsAreHeardFromStartToKill(t *testing.T) {
	const early, late = `{"level":"ERROR","msg":"early"}`, `{"level":"ERROR","msg":"late"}`
	// One write has all the lines, so the kill cannot come between them.
	o := scripted(t, "cat <<EOF\n"+early+"\n"+`{"url":"none"}`+"\n"+`{"level":"WARN"}`+"\n"+late+"\nEOF")
	var heard []string
	o.onError = func(line string) { heard = append(heard, line) }
	err := o.run(t.Context(), func(*host) error { return nil })
	if err != nil || !slices.Equal(heard, []string{early, late}) {
		t.Errorf("%v: %q", err, heard)
	}
}

// The clock is synctest's, so the times are exact.
func TestTheLongestWaitShowsWhatPercentilesHide(t *testing.T) {
	for name, c := range map[string]struct {
		takes     func(n int) time.Duration
		p99, wait time.Duration
	}{
		"no stall": {func(int) time.Duration { return time.Millisecond }, time.Millisecond, time.Millisecond},
		"a stall": {func(n int) time.Duration {
			if n == 900 {
				return 3 * time.Second
			}
			return time.Millisecond
		}, time.Millisecond, 3 * time.Second},
		"a backlog": {
			func(int) time.Duration { return 20 * time.Millisecond }, 20 * time.Millisecond, 5010 * time.Millisecond,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			paced := traffic{connections: 1, duration: 10 * time.Second, interval: 10 * time.Millisecond}
			got := paced.run(t.Context(), func(n int) error { return sleep(t.Context(), c.takes(n)) })
			if p99 := percentiles(got.times).P99; p99 != ms(c.p99) || got.longestWait != c.wait {
				t.Errorf("%s: a p99 of %v ms, and a wait of %v", name, p99, got.longestWait)
			}
		})
	}
}

func TestServe(t *testing.T) {
	d, o := smallServe()
	result, err := Runner{}.Serve(t.Context(), d, o)
	if err != nil {
		t.Fatal(err)
	}
	if m := result.Mixed; m.Errors > 0 || m.Lost > 0 || m.Queries == 0 || m.Upserts == 0 {
		t.Errorf("%+v", m)
	}
	if result.HTTP.P50 == 0 || result.GRPC.P50 == 0 || result.Empty.P50 == 0 || result.GRPCEmpty.P50 == 0 {
		t.Errorf("%+v", result)
	}
	if tables := result.Page().Sections[0].Tables; len(tables[0].Rows) != 2 {
		t.Errorf("%v", tables)
	}
}

func TestServeWrites(t *testing.T) {
	d, o := smallServe()
	w, err := Runner{}.ServeWrites(t.Context(), d, o)
	if err != nil {
		t.Fatal(err)
	}
	if w.Batches.Points == 0 || w.Single[0].Done == 0 || w.Idle.P99 == 0 || w.Beside.P99 == 0 || w.Steady.Done == 0 {
		t.Errorf("%+v", w.Page())
	}
}

// There are more collections than descriptors.
func TestServeCollections(t *testing.T) {
	d, o := smallServe()
	o.Collections, o.Connections = 200, 8
	c, err := Runner{}.serveCollections(t.Context(), d, o, 160)
	if err != nil {
		t.Fatal(err)
	}
	for _, outcome := range []Outcome{c.Made, c.Writer.Read, c.Replica.Read} {
		if outcome.Done != o.Collections {
			t.Errorf("%+v", c.Page())
		}
	}
}

func TestServeMemory(t *testing.T) {
	d, o := smallServe()
	o.MemoryMiB, o.Connections = 128, 2
	m, err := Runner{}.ServeMemory(t.Context(), d, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, burst := range m.Bursts {
		if burst.Done == 0 || burst.Errors > 0 || m.Paced.Errors > 0 {
			t.Fatalf("%+v", m.Page())
		}
	}
}

func TestKillsLoseNothingAcknowledged(t *testing.T) {
	d, o := smallServe()
	o.Kills = 4
	k, err := Runner{}.ServeKills(t.Context(), d, o)
	if err != nil {
		t.Fatal(err)
	}
	if k.Acknowledged == 0 || k.Lost > 0 || k.Split > 0 {
		t.Errorf("%+v", k.Page())
	}
}
