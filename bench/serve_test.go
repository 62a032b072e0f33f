package bench

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"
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
