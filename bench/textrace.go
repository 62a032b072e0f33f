package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// raceK is the number of hits that text, sparse and hybrid searches are timed for.
const raceK = 10

// A Race is segivf beside its peers, on the same documents and queries.
type Race struct {
	Machine   Machine      `json:"machine"`
	Title     string       `json:"title"`
	Data      string       `json:"data"`
	Documents int          `json:"documents"`
	Engines   []RaceEngine `json:"engines"` // segivf first
	Laps      []Lap        `json:"laps"`
	Disturbed bool         `json:"disturbed"`
	notes     []string
}

// A RaceEngine is an engine with the cost of its index.
type RaceEngine struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Usage
	Bytes         int64 `json:"bytes"`
	PostingsBytes int64 `json:"postings_bytes,omitempty"` // with the dictionary, positions and lengths
}

// A Lap is one kind of query.
type Lap struct {
	Name  string    `json:"name"`
	Times []LapTime `json:"times"` // by engine

	mode    string // as the peers know it
	first   int    // the number of its first query in the data
	queries []segivf.Query
}

// A LapTime is an engine's mean time for a query, in its fastest pass.
type LapTime struct {
	Micros     float64 `json:"micros"`
	CallMicros float64 `json:"call_micros,omitempty"` // of a call from Python that has next to nothing to search
	Agreement  float64 `json:"agreement"`             // the share of hits that it has in common with segivf
}

// net is the time without Python's share.
func (t LapTime) net() float64 { return max(t.Micros-t.CallMicros, 0) }

// lapPass is one run through a lap's queries.
type lapPass struct {
	Seconds     float64 `json:"seconds"`
	CallSeconds float64 `json:"call_seconds"`
	Rows        [][]int `json:"rows"`
}

type racer func(context.Context, *Lap) (lapPass, error)

// loadBatch is how many documents go in one call.
const loadBatch = 1000

// loadDocs returns a temporary index of one segment.
func (r Runner) loadDocs(ctx context.Context, docs []segivf.Doc, o segivf.Options) (*index, error) {
	r.Options.Columns = o.Columns
	return r.prepare(&Data{Shape: Shape{Dim: o.Dim}}, func(ix *index) error {
		usage := startUsage()
		for from := 0; from < len(docs); from += loadBatch {
			r.progress("Indexing", from, len(docs))
			if err := ix.Upsert(ctx, docs[from:min(from+loadBatch, len(docs))]...); err != nil {
				return err
			}
		}
		if err := cmp.Or(ix.Compact(ctx, 1), ix.Commit(ctx)); err != nil {
			return err
		}
		ix.built = Build{Usage: usage(), Bytes: ix.Stats().Bytes}
		return ix.awaitIdle(ctx)
	})
}

func (ix *index) runLap(ctx context.Context, lap *Lap) (p lapPass, err error) {
	found := make([][]segivf.Hit, len(lap.queries))
	start := time.Now()
	for i, q := range lap.queries {
		found[i], err = ix.Search(ctx, q)
		if err != nil {
			return p, fmt.Errorf("query %d: %w", lap.first+i, err)
		}
	}
	p.Seconds = time.Since(start).Seconds()
	for _, hits := range found {
		p.Rows = append(p.Rows, rowsOf(hits))
	}
	return p, nil
}

// run indexes the documents and times the laps. Each peer is a command that speaks as bench/peers/textpeers.py does.
func (race *Race) run(
	ctx context.Context, r Runner, docs []segivf.Doc, o segivf.Options, peers [][]string,
) (err error) {
	ix, err := r.loadDocs(ctx, docs, o)
	if err != nil {
		return err
	}
	defer ix.release(&err)
	race.Machine, race.Documents = thisMachine(), len(docs)
	race.Engines = []RaceEngine{{Name: "segivf", Usage: ix.built.Usage, Bytes: ix.built.Bytes}}
	racers := []racer{ix.runLap}
	for i, command := range peers {
		r.progress("Indexing with the peers", i, len(peers))
		process := exec.CommandContext(ctx, command[0], command[1:]...)
		requests, out, startErr := startPiped(process)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, requests.Close(), process.Wait()) }()
		replies := json.NewDecoder(out)
		var engine RaceEngine
		if err := replies.Decode(&engine); err != nil {
			return fmt.Errorf("%v did not start: %w", command, err)
		}
		race.Engines, racers = append(race.Engines, engine), append(racers, askPeer(requests, replies))
	}
	return race.time(ctx, r, racers)
}

func askPeer(requests io.Writer, replies *json.Decoder) racer {
	return func(_ context.Context, lap *Lap) (p lapPass, err error) {
		request := map[string]any{"mode": lap.mode, "from": lap.first, "to": lap.first + len(lap.queries)}
		if err := json.NewEncoder(requests).Encode(request); err != nil {
			return p, err
		}
		err = replies.Decode(&p)
		return p, err
	}
}

// time runs the engines in turn, so that a change in the machine's speed meets them all. The first round warms up.
func (race *Race) time(ctx context.Context, r Runner, racers []racer) error {
	if err := race.round(ctx, racers); err != nil {
		return err
	}
	usage := startUsage()
	for rounds := 0; rounds < 2 || usage().Seconds < r.Timing.Seconds(); rounds++ {
		r.progress("Timing searches", int(usage().Seconds*1000), int(r.Timing.Milliseconds()))
		if err := race.round(ctx, racers); err != nil {
			return err
		}
	}
	// A peer searches in another process, but there is only ever one thread at work.
	u := usage()
	u.OtherCPUSeconds += u.CPUSeconds - u.Seconds
	race.Disturbed = u.disturbed()
	return nil
}

func (race *Race) round(ctx context.Context, racers []racer) error {
	for i := range race.Laps {
		lap := &race.Laps[i]
		var own [][]int
		for engine, run := range racers {
			p, err := run(ctx, lap)
			if err != nil {
				return fmt.Errorf("%s: %w", race.Engines[engine].Name, err)
			}
			if engine == 0 {
				own = p.Rows
			}
			perQuery := 1e6 / float64(len(lap.queries))
			now := LapTime{p.Seconds * perQuery, p.CallSeconds * perQuery, agreement(own, p.Rows)}
			if engine == len(lap.Times) {
				lap.Times = append(lap.Times, now)
			}
			best := &lap.Times[engine]
			best.Micros, best.CallMicros = min(best.Micros, now.Micros), min(best.CallMicros, now.CallMicros)
		}
	}
	return nil
}

// agreement is the share of hits that two engines have in common, out of the longer list for each query.
func agreement(own, other [][]int) float64 {
	common, all := 0, 0
	for i, rows := range own[:min(len(own), len(other))] {
		all += max(len(rows), len(other[i]))
		for _, row := range rows {
			if slices.Contains(other[i], row) {
				common++
			}
		}
	}
	return ratio(float64(common), float64(all))
}

// Page lays out the result.
func (race *Race) Page() report.Page {
	head := []string{"Queries", "segivf"}
	builds := newTable("Indexing", "Engine", "Seconds", "CPU seconds", "Index, MB", "Postings, MB")
	for i, e := range race.Engines {
		if i > 0 {
			head = append(head, e.Name, "Its call", "Same hits")
		}
		postings := ""
		if e.PostingsBytes > 0 {
			postings = megabytes(e.PostingsBytes)
		}
		builds.Add(e.Name+" "+e.Version, figure(e.Seconds), figure(e.CPUSeconds), megabytes(e.Bytes), postings)
	}
	searches := newTable("µs for the top 10, on one thread", head...)
	for _, lap := range race.Laps {
		cells := []string{lap.Name, figure(lap.Times[0].Micros)}
		for _, t := range lap.Times[1:] {
			over := times(ratio(t.net(), lap.Times[0].Micros))
			cells = append(cells, figure(t.net())+" ("+over+")", figure(t.CallMicros), share(t.Agreement))
		}
		searches.Add(cells...)
	}
	notes := append([]string{fmt.Sprintf("%d documents.", race.Documents)}, race.notes...)
	if race.Disturbed {
		notes = append(notes, "Other programs ran during the timing.")
	}
	section := report.Section{Title: race.Data, Notes: notes, Tables: []report.Table{searches, builds}}
	return page(race.Title, race.Machine, section,
		"Each engine has one segment, and answers one query per call. They take turns, and a time is the mean of "+
			"an engine's fastest pass. A multiple in brackets is a time over segivf's.",
		"segivf's time is that of Search, from the query's text to its hits' ids. A peer's time leaves out its call, "+
			"which is what Python takes for a search that has next to nothing to do.")
}
