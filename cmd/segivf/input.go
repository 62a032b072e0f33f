package main

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf/vecfile"
)

// pipe is the file name for standard input or output.
const pipe = "-"

// A batch has enough rows to give every core work, and at most 4 MiB of vectors.
const batchRows, batchValues = 1024, 1 << 20

// A batch is some rows of one file. The first has none, so that it can bring the file's description.
type batch struct {
	vecfile.Info
	rows     []vecfile.Row
	progress float64  // the share of the file read
	notices  []string // the description, and at the end the warnings
	idle     bool     // no other batch is ready
	err      error    // what came after the rows
}

// readFile gives the batches of a file to use, which must not keep their rows. For a pipe whose rows
// must not wait for one another, it hands them out singly. The file is read on another goroutine: that
// overlaps decoding with use, and a read from a pipe can't be cancelled.
func readFile(cmd *cobra.Command, path string, o vecfile.Options, singly bool, use func(batch) error) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	ahead := 2
	if singly {
		ahead = batchRows
	}
	full, spare := make(chan batch, ahead), make(chan []vecfile.Row, ahead+2)
	send := func(b batch) bool {
		select {
		case full <- b:
			return b.err == nil
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		r, err := openFile(cmd, path, o)
		if err != nil {
			send(batch{err: err})
			return
		}
		defer r.Close()
		size := min(batchRows, batchValues/max(r.Info().Dim, 1))
		if singly {
			size = 1
		}
		for b := (batch{Info: r.Info(), notices: []string{r.Info().String()}}); send(b); {
			b = readBatch(r, size, spare)
		}
	}()
	for {
		var b batch
		select {
		case b = <-full:
		case <-ctx.Done():
		}
		// Ctrl-C also ends the program that feeds a pipe, which then looks complete.
		if err := ctx.Err(); err != nil {
			return err
		}
		b.idle = len(full) == 0
		if err := use(b); err != nil || errors.Is(b.err, io.EOF) {
			return err
		}
		if spare <- b.rows; b.err != nil {
			return b.err
		}
	}
}

func openFile(cmd *cobra.Command, path string, o vecfile.Options) (*vecfile.Reader, error) {
	if path == pipe {
		return vecfile.OpenStream("standard input", cmd.InOrStdin(), o)
	}
	return vecfile.Open(path, o)
}

// readBatch reuses the vectors of spare rows, if there are any.
func readBatch(r *vecfile.Reader, size int, spare chan []vecfile.Row) batch {
	var b batch
	if len(spare) > 0 {
		b.rows = <-spare
	}
	b.rows = slices.Grow(b.rows[:0], size)[:size]
	for i := range b.rows {
		b.err = r.Read(&b.rows[i])
		if b.err != nil {
			b.rows = b.rows[:i]
			break
		}
	}
	b.Info, b.progress = r.Info(), r.Progress()
	if errors.Is(b.err, io.EOF) {
		b.notices = r.Warnings()
	}
	return b
}
