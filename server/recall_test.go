package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

// cloud is a server whose collection c is large enough for its searches to be approximate.
type cloud struct {
	fixture
	queries []string
}

func newCloud(t *testing.T, o Options) cloud {
	const points, size, queries = 30_000, 16, 40
	random := rand.New(rand.NewPCG(1, 2))
	vector := func() string {
		v := make([]string, size)
		for i := range v {
			v[i] = fmt.Sprintf("%.3f", random.NormFloat64())
		}
		return "[" + strings.Join(v, ",") + "]"
	}
	c := cloud{fixture: openAt(t, t.TempDir(), o)}
	c.ok("PUT C", fmt.Sprintf(`{"vectors":{"size":%d,"distance":"Euclid"}}`, size))
	all := make([]string, points)
	for i := range all {
		all[i] = fmt.Sprintf(`{"id":%d,"vector":%s}`, i, vector())
	}
	c.ok("PUT C/points", `{"points":[`+strings.Join(all, ",")+`]}`)
	for range queries {
		c.queries = append(c.queries, vector())
	}
	return c
}

var hitID = regexp.MustCompile(`"id":\d+`)

func (c cloud) ids(route, body string) []string { return hitID.FindAllString(c.ok(route, body), -1) }

// recall returns the share of the ten nearest points that searches with these params find.
func (c cloud) recall(params string) float64 {
	const body = `{"query":%s,"params":{%s}}`
	found := 0
	for _, q := range c.queries {
		nearest := c.ids("POST C/points/query", fmt.Sprintf(body, q, `"exact":true`))
		for _, id := range c.ids("POST C/points/query", fmt.Sprintf(body, q, params)) {
			if slices.Contains(nearest, id) {
				found++
			}
		}
	}
	return float64(found) / float64(10*len(c.queries))
}

func TestRecallFollowsItsTarget(t *testing.T) {
	c := newCloud(t, Options{})
	usual, low := c.recall(``), c.recall(`"recall":0.5`)
	if small := c.recall(`"hnsw_ef":4`); low >= usual || small != usual {
		t.Errorf("recall is %v by default, %v at a target of 0.5, and %v with a small hnsw_ef", usual, low, small)
	}
	c.ok("PATCH C", `{"recall":0.5}`)
	if own, raised := c.recall(``), c.recall(`"hnsw_ef":5000`); own != low || raised < 0.98 {
		t.Errorf("a collection at 0.5 has %v, want %v; with a large hnsw_ef, %v", own, low, raised)
	}
}

func TestACollectionKeepsItsTarget(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":2,"distance":"Dot"},"recall":0.9,"hnsw_config":{"m":8,"ef_construct":200}}`)
	for _, step := range []struct {
		change string
		want   float64
	}{
		{`{"metadata":{"a":1},"hnsw_config":{"m":4}}`, 0.9},
		{`{"recall":0}`, 0.975},
		{`{"hnsw_config":{"ef_construct":500},"recall":null}`, 0.99},
		{`{"recall":1}`, 1},
	} {
		f.ok("PATCH C", step.change)
		must(t, f.Close())
		f = openAt(t, f.dir, Options{})
		var info struct{ Config struct{ Recall float64 } }
		must(t, json.Unmarshal([]byte(f.ok("GET C", "")), &info))
		if info.Config.Recall != step.want {
			t.Errorf("after %s the target is %v, want %v", step.change, info.Config.Recall, step.want)
		}
	}
}

func TestNoIDIsOnTwoPages(t *testing.T) {
	c := newCloud(t, Options{})
	c.ok("PATCH C", `{"recall":0.7}`) // so that a deeper search finds much that the first page missed
	for i, q := range c.queries {
		for _, form := range [][2]string{
			{"query", `{"query":` + q + `,"offset":%d}`},
			{"query", `{"query":` + fmt.Sprint(i) + `,"offset":%d,"params":{"hnsw_ef":32}}`},
			{"query", `{"query":{"nearest":` + q + `,"mmr":{"candidates_limit":60}},"offset":%d}`},
			{"query/batch", `{"searches":[{"query":` + q + `,"offset":%d}]}`},
			{"search", `{"vector":` + q + `,"limit":10,"offset":%d,"filter":{"must_not":{"has_id":[1]}}}`},
			{"search/batch", `{"searches":[{"vector":` + q + `,"limit":10,"offset":%d}]}`},
		} {
			var ids []string
			for page := range 5 {
				ids = append(ids, c.ids("POST C/points/"+form[0], fmt.Sprintf(form[1], 10*page))...)
			}
			slices.Sort(ids)
			if n := len(slices.Compact(ids)); n != 50 {
				t.Fatalf("five pages of %s hold %d ids", form, n)
			}
		}
	}
}

func TestTheAuditMeasuresRecall(t *testing.T) {
	c := newCloud(t, Options{})
	if _, metrics := c.do("GET /metrics", ""); strings.Contains(metrics, "_recall{") {
		t.Error("there is a recall before any search")
	}
	var outside float64
	var info struct{ Audit segivf.AuditStats }
	eventually(t, "ten audits", func() bool {
		outside = c.recall(`"recall":0.5`)
		must(t, json.Unmarshal([]byte(c.ok("GET C", "")), &info))
		return info.Audit.Queries >= 10
	})
	// The audit draws its sample at random, so this allows twice its interval.
	a := info.Audit
	if a.Low >= a.Recall || a.Recall >= a.High || math.Abs(a.Recall-outside) > a.High-a.Low {
		t.Errorf("the audit gives %+v, and the recall is %v", a, outside)
	}
	_, metrics := c.do("GET /metrics", "")
	gauge := func(name string) (value float64) {
		_, rest, _ := strings.Cut(metrics, "segivf_collection_"+name+`{collection="c"}`)
		_, err := fmt.Sscan(rest, &value)
		must(t, err)
		return value
	}
	low, recall, high := gauge("recall_low"), gauge("recall"), gauge("recall_high")
	if gauge("audited_queries") < 10 || low >= recall || recall >= high || math.Abs(recall-outside) > high-low {
		t.Errorf("the metrics give %v, from %v to %v, and the recall is %v", recall, low, high, outside)
	}
}

// All collections take turns, so one with the audit off would have had a turn before the other had several.
func TestTheAuditCanBeTurnedOff(t *testing.T) {
	off, on := filled(t, Options{Audit: -1}), filled(t, Options{})
	eventually(t, "three audits", func() bool {
		off.ok("POST C/points/query", `{"query":[1,0]}`)
		on.ok("POST C/points/query", `{"query":[1,0]}`)
		return on.service.Stats(t.Context()).Collections["c"].Audit.Queries >= 3
	})
	if info := off.ok("GET C", ""); strings.Contains(info, "audit") {
		t.Error(info)
	}
	for _, share := range []float64{1.5, math.NaN()} {
		if _, err := Open(t.TempDir(), Options{Audit: share}); !errors.Is(err, segivf.ErrInvalid) {
			t.Errorf("a share of %v gives %v", share, err)
		}
	}
}
