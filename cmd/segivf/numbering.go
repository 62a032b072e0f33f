package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

// The count lives in the index's checkpoint, so it commits with the rows and
// doesn't go back when they are deleted.
const checkpointPrefix = "segivf add: next id "

// checkpointTextIDs follows the count if the index's first ids were strings. Python then gives "7" back, and not 7.
const checkpointTextIDs = "; ids are text"

// A numbering gives ids to rows that have none.
type numbering struct {
	ix      *segivf.Index
	next    uint64
	foreign bool // a program keeps its own checkpoint here, so the count can't be stored
	clear   bool // no id in the index lies at or past next
	unseen  bool // rows have been added with their own ids since the last refresh
	empty   bool // the index has had no row so far
	textIDs bool
	runs    []idRun
}

type idRun struct{ first, last uint64 }

func newNumbering(ix *segivf.Index, rows int) numbering {
	n := numbering{ix: ix, clear: rows == 0, empty: rows == 0}
	if checkpoint := string(ix.Checkpoint()); checkpoint != "" {
		count, ours := strings.CutPrefix(checkpoint, checkpointPrefix)
		count, textIDs := strings.CutSuffix(count, checkpointTextIDs)
		next, err := strconv.ParseUint(count, 10, 64)
		n.foreign = !ours || err != nil
		if !n.foreign {
			n.next, n.textIDs = next, textIDs
		}
	}
	return n
}

// assign numbers rows that have no ids, and has the change that writes them store the count.
func (n *numbering) assign(ctx context.Context, rows []vecfile.Row, change *segivf.Batch) error {
	n.noteIDs(!slices.ContainsFunc(rows, func(row vecfile.Row) bool { return !row.TextID }), change)
	if rows[0].ID != "" {
		n.clear, n.unseen = false, true
		return nil
	}
	if err := n.avoidLiveIDs(ctx, len(rows)); err != nil {
		return err
	}
	if len(n.runs) == 0 || n.runs[len(n.runs)-1].last+1 != n.next {
		n.runs = append(n.runs, idRun{first: n.next})
	}
	for i, id := range n.upcoming(len(rows)) {
		rows[i].ID = id
	}
	n.next += uint64(len(rows))
	n.runs[len(n.runs)-1].last = n.next - 1
	n.store(change)
	return nil
}

// noteIDs has the change that brings an index its first rows store whether their ids are strings.
func (n *numbering) noteIDs(areText bool, change *segivf.Batch) {
	if n.empty && n.textIDs != areText {
		n.textIDs = areText
		n.store(change)
	}
	n.empty = false
}

func (n *numbering) store(change *segivf.Batch) {
	checkpoint := fmt.Appendf(nil, "%s%d", checkpointPrefix, n.next)
	if n.textIDs {
		checkpoint = append(checkpoint, checkpointTextIDs...)
	}
	if !n.foreign {
		change.SetCheckpoint(checkpoint)
	}
}

func (n *numbering) upcoming(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.FormatUint(n.next+uint64(i), 10)
	}
	return ids
}

// avoidLiveIDs moves the count past every numeric id if any of the next is taken.
func (n *numbering) avoidLiveIDs(ctx context.Context, count int) error {
	if n.clear {
		return nil
	}
	if n.unseen {
		if err := n.ix.Refresh(ctx); err != nil {
			return err
		}
		n.unseen = false
	}
	if !n.foreign {
		if taken, err := n.ix.Count(ctx, segivf.IDs(n.upcoming(count)...)); taken == 0 || err != nil {
			return err
		}
	}
	for doc, err := range n.ix.Scroll(ctx, segivf.Scroll{From: "0"}) {
		if err != nil {
			return err
		}
		if doc.ID[0] > '9' {
			break
		}
		if id, ok := numericID(doc.ID); ok {
			n.next = max(n.next, id+1)
		}
	}
	n.clear = true
	return nil
}

// numericID reads an id that numbering could have given.
func numericID(id string) (uint64, bool) {
	n, err := strconv.ParseUint(id, 10, 63)
	return n, err == nil && (id[0] != '0' || id == "0")
}
