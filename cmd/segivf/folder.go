package main

// backup and check also take a folder of indexes, which is a server's directory.

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/server"
)

// onFolder runs work on the indexes in a folder, as they are to a replica. It returns noIndex, which is the error of
// opening the folder as an index, if it has none.
func onFolder(cmd *cobra.Command, at segivf.Location, noIndex error, work func(*server.Server) error) error {
	s, err := server.OpenAt(cmd.Context(), at, server.Options{ReadOnly: true, Audit: -1, MaxOpen: 1})
	if err != nil {
		return noIndex
	}
	if indexes, err := hidden.Of(s).Indexes(cmd.Context()); len(indexes) == 0 {
		return errors.Join(cmp.Or(err, noIndex), s.Close())
	}
	return errors.Join(work(s), s.Close())
}

func checkFolder(cmd *cobra.Command, p *locator, address string, noIndex error) error {
	p.cacheDir = "" // the bytes to check are the bucket's
	defer p.close()
	at, err := p.locate(cmd.Context(), address)
	if err != nil {
		return err
	}
	return onFolder(cmd, at, noIndex, func(s *server.Server) error {
		return hidden.Of(s).Visit(cmd.Context(), func(name string, view *segivf.Snapshot) error {
			if err := view.Check(cmd.Context()); err != nil {
				return err
			}
			rows, err := view.Count(cmd.Context(), segivf.Filter{})
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "ok: %s, %s\n", report.Text(name), report.Count(rows, "row"))
			}
			return err
		})
	})
}

func (b *backup) copyFolder(from, to segivf.Location, noIndex error) error {
	return onFolder(b.cmd, from, noIndex, func(s *server.Server) error {
		n, err := s.Backup(b.cmd.Context(), to, b.keep)
		if n > 0 {
			note(b.cmd, "copied %s to %s", report.Count(n, "collection"), to)
		}
		return err
	})
}

// listFolder lists the generations of each index in a folder.
func (b *backup) listFolder(at segivf.Location) error {
	ctx := b.cmd.Context()
	return onFolder(b.cmd, at, fmt.Errorf("%w in %s", segivf.ErrNoIndex, at), func(s *server.Server) error {
		indexes, err := hidden.Of(s).Indexes(ctx)
		table, failures := report.NewTable(b.cmd.OutOrStdout()), []error{err}
		table.Row(append([]any{"index"}, generationHeadings...)...)
		for _, index := range indexes {
			backups, err := index.Backups(ctx)
			if len(backups) == 0 && err == nil {
				err = fmt.Errorf("%w in %s: no generation has all of its files", segivf.ErrNoIndex, index)
			}
			failures = append(failures, err)
			for _, one := range backups {
				table.Row(append([]any{report.Text(filepath.Base(index.Path))}, generationCells(one)...)...)
			}
		}
		return errors.Join(append(failures, table.Flush())...)
	})
}
