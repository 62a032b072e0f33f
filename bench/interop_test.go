//go:build interop

package bench

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/segivf/segivf"
)

// TestFashionRecall is run by `make interop-fashion`.
func TestFashionRecall(t *testing.T) {
	d := must(Load(Source{Path: os.Getenv("SEGBENCH_FASHION")}))(t)
	truth := must(Runner{}.truth(t.Context(), d))(t)
	ix := must(Runner{}.build(t.Context(), d, nil))(t)
	var err error
	defer ix.release(&err)
	must(ix.reopen(t.Context()))(t)
	for _, k := range ks {
		for want, q := range map[float64]segivf.Query{
			0.93: {K: k}, 0.98: {K: k, Probes: ix.cells() / 8, Rerank: 10 * k},
		} {
			got := truth.recall(must(ix.search(t.Context(), q, d.Queries, nil))(t).rows, k)
			t.Logf("k %d, Probes %d, Rerank %d: recall %.4f", k, q.Probes, q.Rerank, got)
			if got < want {
				t.Errorf("that is below %g", want)
			}
		}
	}
}

// TestEveryPeerWasMeasured is run by `make interop-compare`, on the comparison that it has just made.
func TestEveryPeerWasMeasured(t *testing.T) {
	var c Comparison
	if err := json.Unmarshal(must(os.ReadFile(os.Getenv("SEGBENCH_COMPARISON")))(t), &c); err != nil {
		t.Fatal(err)
	}
	peers := 0
	for _, e := range c.Sets[0].Entries {
		if e.Version != "" {
			peers++
		}
		for _, cell := range e.Cells {
			if !cell.reached() || cell.MS <= 0 {
				t.Errorf("%s: %+v", e.Name, cell)
			}
		}
		if e.Version != "" && (len(e.Cells) != len(ks)*len(targets) || len(e.Builds) == 0 || e.Builds[0].Bytes == 0) {
			t.Errorf("%s has cells %v and builds %v", e.Name, e.Cells, e.Builds)
		}
	}
	if peers == 0 {
		t.Error("no peer took part")
	}
	set := c.Sets[0]
	if flat := set.Exact.entry("FAISS flat"); flat.Points == nil || flat.Points[0].Recall < 0.99 {
		t.Errorf("FAISS's flat index: %+v", flat)
	}
	for _, percent := range percents {
		for _, name := range []string{singleName, "USearch", "Qdrant Edge", "LanceDB"} {
			if cell := set.Filters[percent].entry(name).cell(10); !cell.reached() {
				t.Errorf("%s, with %d%% of the rows: %+v", name, percent, cell)
			}
		}
	}
	if c.Machine.Kernels == "avx512" && !set.AVX2.fastestPeer(10).cell(10).reached() {
		t.Errorf("no peer was timed under AVX2: %+v", set.AVX2)
	}
}
