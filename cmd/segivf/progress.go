package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/segivf/segivf/cmd/report"
)

// A progress shows how far through its files a run is, on a terminal only. A
// bar that can't be drawn is no reason to stop, so its errors are dropped.
type progress struct {
	cmd    *cobra.Command
	bar    *progressbar.ProgressBar // nil off a terminal
	starts []int64                  // the bytes before each file, and then all of them
}

// newProgress takes the files' sizes, with 0 for a pipe.
func newProgress(cmd *cobra.Command, sizes []int64) *progress {
	p := &progress{cmd: cmd, starts: []int64{0}}
	for i, size := range sizes {
		p.starts = append(p.starts, p.starts[i]+size)
	}
	if out, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(out.Fd())) {
		// The bar stops short of full, since building follows the last row.
		length := p.starts[len(sizes)]*101/100 + 1
		if length == 1 {
			length = -1 // a spinner
		}
		p.bar = progressbar.NewOptions64(length, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(30),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	return p
}

// advance takes the share of one file that is read, and returns that of them all.
func (p *progress) advance(file int, share float64, rows int) float64 {
	read := p.starts[file] + int64(max(share, 0)*float64(p.starts[file+1]-p.starts[file]))
	if p.bar != nil {
		_ = p.bar.Set64(read)
		p.describe(report.Count(rows, "row"))
	}
	return float64(read) / float64(max(p.starts[len(p.starts)-1], 1))
}

func (p *progress) describe(text string) {
	if p.bar != nil {
		p.bar.Describe(text)
	}
}

func (p *progress) clear() {
	if p != nil && p.bar != nil {
		_ = p.bar.Clear()
	}
}

// note prints a line above the bar.
func (p *progress) note(format string, args ...any) {
	p.clear()
	note(p.cmd, format, args...)
}
