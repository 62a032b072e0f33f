package query

import (
	"context"

	"github.com/segivf/segivf/reader"
)

// Share is what one part of a query, or one of its words, adds to a hit's score.
type Share struct {
	Name   string
	Score  float32 // that it adds
	Own    float32 // the hit's score in that part alone
	Rank   int     // among the part's candidates, from 1; 0 if it wasn't one
	Shares []Share // of Own
}

// A Ledger remembers how the steps of one tree came to their scores. The zero value is empty.
type Ledger struct{ entries map[scored][]entry }

// scored is a step's hit. A row may get several scores from one step, since pages and groups search it again.
type scored struct {
	by  Node
	hit reader.Hit
}

// entry is a share, with the part and its hit that it comes from.
type entry struct {
	Share
	of  Node
	own reader.Hit
}

func (l *Ledger) note(by Node, hit reader.Hit, entries []entry) {
	if l.entries == nil {
		l.entries = map[scored][]entry{}
	}
	l.entries[scored{by, hit}] = entries
}

// Shares returns those of a hit that a node of the tree gave. A vector's score has none.
func (l *Ledger) Shares(ctx context.Context, r reader.Reader, node Node, hit reader.Hit) (shares []Share, err error) {
	switch n := node.(type) {
	case Page:
		return l.Shares(ctx, r, n.Of, hit)
	case *Diverse:
		return l.Shares(ctx, r, n.Of, hit)
	case *Terms:
		return n.shares(ctx, r, hit)
	case *Fusion, *Rescore:
		for _, e := range l.entries[scored{node, hit}] {
			e.Shares, err = l.Shares(ctx, r, e.of, e.own)
			if err != nil {
				return nil, err
			}
			shares = append(shares, e.Share)
		}
	}
	return shares, nil
}
