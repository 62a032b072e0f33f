package reader

import (
	"math"
	"time"
)

// Explanation says what one or more searches did. The root package's Explanation documents the fields.
type Explanation struct {
	Plan          string
	Segments      int
	ExactSegments int
	Matches       int
	Searches      int
	Rounds        int
	Cells         int
	Rows          int
	Refined       int
	Records       int
	Stopped       string
	Recall        float64

	Prepare, Filter, Route, Scan, Refine, Rerank time.Duration
}

// The plans.
const (
	PlanExact     = "exact"
	PlanCells     = "cells"
	PlanThenExact = "cells, then exact"
)

// Why a search stopped.
const (
	StoppedAtTarget = "the recall target is met"
	StoppedAtProbes = "Probes cells are scanned"
	StoppedAtEnd    = "every cell is scanned"
	StoppedAtMargin = "Margin skips the other cells"
	StoppedExact    = "every match is scored"
)

type stage int

const (
	preparing stage = iota
	planning
	routing
	scanning
	refining
	reranking
)

// stages times a search that is to be explained, and does nothing for another.
type stages struct {
	on    bool
	since time.Time
	spent [reranking + 1]time.Duration
}

func (t *stages) start(on bool) {
	t.on = on
	if on {
		*t = stages{on: true, since: time.Now()}
	}
}

// resume leaves out the time since the last stage, which other searches of a batch may have had.
func (t *stages) resume() {
	if t.on {
		t.since = time.Now()
	}
}

// end gives a stage the time since the last one ended.
func (t *stages) end(which stage) {
	if t.on {
		t.add(which)
	}
}

// endShared is end for a stage that so many searches went through together.
func (t *stages) endShared(which stage, searches int) {
	if t.on {
		t.spent[which] += time.Since(t.since) / time.Duration(searches)
		t.resume()
	}
}

func (t *stages) add(which stage) {
	took := time.Since(t.since)
	t.spent[which] += took
	t.since = t.since.Add(took)
}

// explain adds the search to e. Of several searches, the one with the lowest recall gives the plan.
func (s *search) explain(e *Explanation) {
	if s.stop == StoppedAtEnd && s.skippedCells() {
		s.stop = StoppedAtMargin
	}
	if recall := s.estimatedRecall(); e.Searches == 0 || recall < e.Recall {
		e.Plan, e.Stopped, e.Recall = PlanCells, s.stop, recall
		if len(s.tables) == 0 {
			e.Plan = PlanExact
		} else if s.stop == StoppedExact {
			e.Plan = PlanThenExact
		}
		e.Segments, e.ExactSegments, e.Matches = len(s.parts), 0, s.allMatches
		for i := range s.parts {
			if s.parts[i].direct {
				e.ExactSegments++
			}
		}
	}
	e.Searches++
	e.Rounds += s.rounds
	e.Cells += s.work.visits
	e.Rows += s.work.slots
	e.Refined += s.work.refined
	e.Records += s.work.records
	for which, sum := range [...]*time.Duration{&e.Prepare, &e.Filter, &e.Route, &e.Scan, &e.Refine, &e.Rerank} {
		*sum += s.times.spent[which]
	}
}

// skippedCells reports whether some lead had no visit.
func (s *search) skippedCells() bool {
	visited := 0
	for i := range s.visits {
		if i == 0 || s.visits[i].lead != s.visits[i-1].lead {
			visited++
		}
	}
	return visited < len(s.leads)
}

// estimatedRecall is the stop rule's estimate for a search that has ended.
func (s *search) estimatedRecall() float64 {
	if s.stop == StoppedExact {
		return 1
	}
	if s.stop == StoppedAtProbes || s.stop == StoppedAtMargin {
		s.rate()
		s.odds = s.evidence().missOdds()
	}
	return 1 / (1 + math.Exp(s.odds))
}
