package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segivf/segivf/bench/report"
)

// SoakResult is how a server held up under mixed traffic and kills.
type SoakResult struct {
	Machine Machine      `json:"machine"`
	Data    Shape        `json:"data"`
	Seconds float64      `json:"seconds"` // of traffic
	Queries int          `json:"queries"`
	Writes  int          `json:"writes"`
	Kills   int          `json:"kills"`
	Faults  Faults       `json:"faults"`
	Samples []SoakSample `json:"samples"`
	Checks  []Check      `json:"checks"`

	LoggedErrors int    `json:"logged_errors"` // the server's, such as a merge or an audit that failed
	FirstLogged  string `json:"first_logged_error,omitempty"`
}

// A SoakSample is a period's traffic, and the server's state after it.
type SoakSample struct {
	Seconds  float64 `json:"seconds"`
	LongLife bool    `json:"long_life"`

	Queries Latency `json:"queries"`
	Changes Latency `json:"changes"`
	CPU     float64 `json:"cpu_ms"`      // the server's for each request, with merges and audits
	Others  float64 `json:"other_cores"` // that other programs kept busy, which lengthens every latency

	// These are the longest times from when a request was due until its answer.
	QueryWait  float64 `json:"query_wait_ms"`
	ChangeWait float64 `json:"change_wait_ms"`

	Memory      float64 `json:"memory_mb"` // resident and anonymous
	Descriptors float64 `json:"descriptors"`
	Mappings    float64 `json:"mappings"` // of the collection's files
	Goroutines  float64 `json:"goroutines"`
	Files       float64 `json:"files"`
	Disk        float64 `json:"disk_mb"`

	Recall         float64 `json:"recall"`
	FilteredRecall float64 `json:"filtered_recall"`
	AuditedRecall  float64 `json:"audited_recall"` // the server's own figure
	AuditSeconds   float64 `json:"audit_seconds"`  // since the server started
}

// A Check is one thing that a soak must show.
type Check struct {
	Name    string `json:"name"`
	Found   string `json:"found"`
	Limit   string `json:"limit"`
	Verdict string `json:"verdict"`
}

const (
	passed, failed, notJudged, notMeasured = "passed", "FAILED", "too short to judge", "not measured"

	// In a shorter soak the server is still warming up, and may have made no audit.
	shortestJudged = 5 * time.Minute
	defaultRecall  = 0.95
	// A longer wait, in ms, is a stall. A change is two commits, and so also waits for the disk.
	longestQueryWait, longestChangeWait = 1000, 2000
)

// A trend is a measure that must stay flat: it may grow by a factor, and then by some more.
// It is zero only where the system doesn't tell.
type trend struct {
	name         string
	summary      func([]float64) float64
	of           func(SoakSample) float64
	factor, more float64
}

// The limits lie above the rise and fall that merges cause. Other programs can take the latencies past theirs.
var trends = []trend{
	{"memory, MB", median, func(s SoakSample) float64 { return s.Memory }, 1.25, 0},
	{"descriptors", median, func(s SoakSample) float64 { return s.Descriptors }, 1, 10},
	// These rise by three with each segment and fall with each merge, so their median depends on when they are read.
	{"mappings", slices.Max[[]float64], func(s SoakSample) float64 { return s.Mappings }, 1, 10},
	{"goroutines", median, func(s SoakSample) float64 { return s.Goroutines }, 1, 10},
	{"files", median, func(s SoakSample) float64 { return s.Files }, 1, 10},
	{"disk, MB", median, func(s SoakSample) float64 { return s.Disk }, 1.35, 0},
	{"CPU ms a request", median, func(s SoakSample) float64 { return s.CPU }, 1.5, 0},
	{"query p50, ms", median, func(s SoakSample) float64 { return s.Queries.P50 }, 2, 0},
	{"query p99, ms", median, func(s SoakSample) float64 { return s.Queries.P99 }, 3, 0},
	{"change p50, ms", median, func(s SoakSample) float64 { return s.Changes.P50 }, 3, 0},
}

func valuesOf(samples []SoakSample, of func(SoakSample) float64) (values []float64) {
	for _, sample := range samples {
		values = append(values, of(sample))
	}
	return values
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// audited counts the periods of one life, from the first given on, in which an audit ran.
func audited(life []SoakSample, first int) (periods int) {
	before := 0.0
	for i, sample := range life {
		if i >= first && sample.AuditSeconds > before {
			periods++
		}
		before = sample.AuditSeconds
	}
	return periods
}

func (s *SoakResult) judge() (checks []Check) {
	add := func(name, found, limit string, holds, judged bool) {
		verdict := passed
		if !judged {
			verdict = notJudged
		} else if !holds {
			verdict = failed
		}
		checks = append(checks, Check{name, found, limit, verdict})
	}
	none := func(name string, n int) { add(name, strconv.Itoa(n), "0", n == 0, true) }
	none("acknowledged points lost", s.Faults.Lost)
	none("deleted points back", s.Faults.Revived)
	none("points altered", s.Faults.Altered)
	none("writes stored in part", s.Faults.Split)
	logged := strings.TrimSpace(fmt.Sprintf("%d %.200s", s.LoggedErrors, s.FirstLogged))
	add("errors in the server's log", logged, "0", s.LoggedErrors == 0, true)

	long := s.Seconds >= shortestJudged.Seconds()
	// Recall must also hold in the last third by itself, or a slow fall would hide in the mean.
	recall := func(name string, of func(SoakSample) float64, judged bool) {
		values := valuesOf(s.Samples, of)
		all, _ := meanOf(values)
		late, _ := meanOf(values[len(values)*2/3:])
		holds := all >= defaultRecall && (!long || late >= defaultRecall)
		add(name, share(all)+", and late "+share(late), share(defaultRecall), holds, judged)
	}
	recall("recall", func(s SoakSample) float64 { return s.Recall }, true)
	recall("filtered recall", func(s SoakSample) float64 { return s.FilteredRecall }, true)
	recall("audited recall", func(s SoakSample) float64 { return s.AuditedRecall }, long)

	wait := func(name string, of func(SoakSample) float64, limit float64) {
		longest := slices.Max(valuesOf(s.Samples, of))
		add(name, figure(longest), figure(limit), longest <= limit, long)
	}
	wait("longest query wait, ms", func(s SoakSample) float64 { return s.QueryWait }, longestQueryWait)
	wait("longest change wait, ms", func(s SoakSample) float64 { return s.ChangeWait }, longestChangeWait)

	life := slices.DeleteFunc(slices.Clone(s.Samples), func(s SoakSample) bool { return !s.LongLife })
	third := max(len(life)/3, 1)
	// The server keeps showing its last recall if audits stop. The rest after a slow one may outlast a period.
	audits, most := audited(life, len(life)-third), third/2+1
	add("late periods with an audit", fmt.Sprint(audits, " of ", third), strconv.Itoa(most), audits >= most, long)
	for _, t := range trends {
		early, late := t.summary(valuesOf(life[:third], t.of)), t.summary(valuesOf(life[len(life)-third:], t.of))
		if early == 0 || late == 0 {
			checks = append(checks, Check{t.name, "-", "-", notMeasured})
			continue
		}
		limit := early*t.factor + t.more
		add(t.name, figure(early)+" to "+figure(late), figure(limit), late <= limit, long)
	}
	return checks
}

// Err names the checks that failed.
func (s *SoakResult) Err() (err error) {
	for _, c := range s.Checks {
		if c.Verdict == failed {
			err = errors.Join(err, fmt.Errorf("%s: %s, where the limit is %s", c.Name, c.Found, c.Limit))
		}
	}
	return err
}

// Page lays out the result.
func (s *SoakResult) Page() report.Page {
	over := newTable("Over time", "s", "life", "recall", "filtered", "audited", "others' cores",
		"query wait, ms", "change wait, ms")
	for _, t := range trends {
		over.Head = append(over.Head, t.name)
	}
	for _, sample := range s.Samples {
		life := "short"
		if sample.LongLife {
			life = "long"
		}
		row := []string{
			figure(sample.Seconds), life, share(sample.Recall), share(sample.FilteredRecall),
			share(sample.AuditedRecall), figure(sample.Others), figure(sample.QueryWait), figure(sample.ChangeWait),
		}
		for _, t := range trends {
			row = append(row, figure(t.of(sample)))
		}
		over.Add(row...)
	}
	title := fmt.Sprintf("%s s, %d queries, %d writes, %d kills", figure(s.Seconds), s.Queries, s.Writes, s.Kills)
	checks := newTable(title, "check", "found", "limit", "verdict")
	for _, c := range s.Checks {
		checks.Add(c.Name, c.Found, c.Limit, c.Verdict)
	}
	return page("segivf: a soak", s.Machine, s.Data.section(nil, over, checks), hostMethod, soakMethod)
}
