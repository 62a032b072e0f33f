package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench"
	"github.com/segivf/segivf/bucket"
	"github.com/segivf/segivf/s3store"
)

func rangesCommand() *cobra.Command {
	w := newWorkload(&cobra.Command{
		Use:   "ranges",
		Short: "Time an index in a bucket, from an empty cache and from a full one",
		Long: `Time an index in a bucket, from an empty cache and from a full one.

The index is copied to --bucket, and stays there. Without that flag, a temporary folder stands in.`,
		Example: `  segbench ranges --rows 1000000 --dim 768 --index million
  segbench ranges data/words --bucket s3://scratch/words --delay 0`,
	}, 1000).timed(2 * time.Second).kept().loaded()
	var o bench.Ranges
	address := w.Flags().String("bucket", "", "`address` for the copy, as s3://BUCKET/FOLDER")
	w.Flags().DurationVar(&o.Delay, "delay", 30*time.Millisecond, "add this to each request that reads")
	w.Flags().IntVar(&o.Starts, "starts", 5, "open the index this many times with an empty cache")
	return w.run(func(ctx context.Context, r bench.Runner, d *bench.Data) (result, error) {
		if *address != "" && !s3store.IsAddress(*address) {
			return nil, errors.New("--bucket must be written s3://BUCKET/FOLDER")
		} else if *address != "" {
			o.Locate = func(ctx context.Context) (segivf.Location, error) { return bucket.Locate(ctx, *address) }
		}
		return r.Ranges(ctx, d, o)
	})
}
