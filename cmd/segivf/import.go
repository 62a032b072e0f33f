package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/importer"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/server"
)

type importFlags struct {
	importer.Import
	fromKey, toKey string
}

func importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import URL DESTINATION [COLLECTION...]",
		Short: "Copy collections from a running Qdrant",
		Long: `Copy collections from a running Qdrant, or another segivf, by its REST API.

DESTINATION is a server's directory, or the URL of a running segivf. Every collection is
copied unless some are named, with its settings, payload indexes and aliases.
After a break, the same command goes on from where it stopped.`,
		Example: `  segivf import http://localhost:6333 data
  segivf import https://qdrant.example:6333 http://localhost:6333 docs --from-api-key secret`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			return atLeast("--batch", f.Batch, 1)
		},
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.fromKey, "from-api-key", "", "the source's `key`, which may be a read-only one")
	flags.StringVar(&f.toKey, "api-key", "", "the destination's `key`")
	flags.IntVar(&f.Batch, "batch", 2000, "most points to ask for at once")
	flags.BoolVar(&f.KeepQuantization, "keep-quantization", false,
		"store the vectors of a quantized collection only as INT8, and not exactly")
	return cmd
}

func (f *importFlags) run(cmd *cobra.Command, args []string) (err error) {
	f.Collections = args[2:]
	f.From, err = importer.Remote(args[0], f.fromKey)
	if err != nil {
		return err
	}
	if to := args[1]; isServer(to) {
		f.To, err = importer.Remote(to, f.toKey)
		if err != nil {
			return err
		}
		return f.copy(cmd)
	}
	handler, err := server.Open(args[1], server.Options{Audit: -1})
	if errors.Is(err, segivf.ErrLocked) {
		return fmt.Errorf("a server is using %s: give its URL instead", args[1])
	} else if err != nil {
		return err
	}
	f.To = importer.Local(args[1], handler)
	return errors.Join(f.copy(cmd), handler.Close())
}

// logInterval is the time between two lines of progress, where no bar can be drawn.
const logInterval = 10 * time.Second

func (f *importFlags) copy(cmd *cobra.Command) error {
	const steps = 1000
	bar, logged, copied := newProgress(cmd, []int64{steps}), time.Now(), false
	defer bar.clear()
	f.Note = bar.note
	f.Progress = func(collection string, points, total int) {
		copied = true
		bar.advance(0, min(float64(points)/float64(max(total, 1)), 1), points)
		if bar.bar == nil && time.Since(logged) >= logInterval {
			logged = time.Now()
			bar.note("%s: %d of %s", collection, points, report.Count(total, "point"))
		}
	}
	switch err := f.Run(cmd.Context()); {
	case f.From.Unauthorized(err):
		return fmt.Errorf("%w; give --from-api-key", err)
	case f.To.Unauthorized(err):
		return fmt.Errorf("%w; give --api-key", err)
	case err != nil && copied:
		return fmt.Errorf("%w; the same command goes on from here", err)
	default:
		return err
	}
}
