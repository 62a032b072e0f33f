package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/segivf/segivf/bench/report"
)

// A result encodes as JSON too. If it has a method Err, that can fail the command once the result is written.
type result interface{ Page() report.Page }

// output says in which forms a result is wanted.
type output struct {
	json                       bool
	save, html, markdown, plot string
}

func (o *output) addFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.json, "json", false, "print JSON in place of tables")
	f.StringVar(&o.save, "save", "", "write the JSON to this `file`")
	f.StringVar(&o.html, "report", "", "write a self-contained HTML page to this `file`")
	f.StringVar(&o.markdown, "markdown", "", "write the tables as Markdown to this `file`")
	f.StringVar(&o.plot, "plot", "", "draw the charts in this .svg or .png `file`")
}

func (o *output) plotFormat() string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(o.plot), "."))
}

// check finds a mistyped name before a long run rather than after it.
func (o *output) check() error {
	if format := o.plotFormat(); o.plot != "" && format != "svg" && format != "png" {
		return fmt.Errorf("--plot %s: the name must end in .svg or .png", o.plot)
	}
	for _, path := range []string{o.save, o.html, o.markdown, o.plot} {
		folder, err := os.Stat(filepath.Dir(path))
		if err != nil {
			return fmt.Errorf("can't write %s: %w", path, err)
		}
		if !folder.IsDir() {
			return fmt.Errorf("can't write %s: %s is not a folder", path, filepath.Dir(path))
		}
		if file, err := os.Stat(path); err == nil && file.IsDir() {
			return fmt.Errorf("can't write %s: it is a folder", path)
		}
	}
	return nil
}

func (o *output) write(stdout io.Writer, r result) error {
	page := r.Page()
	writeJSON := func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	show := page.WriteText
	if o.json {
		show = writeJSON
	}
	return errors.Join(show(stdout),
		writeFile(o.save, writeJSON), writeFile(o.html, page.WriteHTML), writeFile(o.markdown, page.WriteMarkdown),
		writeFile(o.plot, func(w io.Writer) error { return page.WriteImage(w, o.plotFormat()) }))
}

func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var contents bytes.Buffer
	if err := write(&contents); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, contents.Bytes(), 0o666)
}

// progress shows a bar for each task on a terminal, and a line for each elsewhere. A failure to show
// it is no reason to stop.
type progress struct {
	to   io.Writer
	task string
	bar  *progressbar.ProgressBar
}

func (p *progress) update(task string, done, total int) {
	if task != p.task {
		p.end()
		p.task = task
		if file, ok := p.to.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			p.bar = progressbar.NewOptions(100, progressbar.OptionSetWriter(file),
				progressbar.OptionSetDescription(task), progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
		} else {
			_, _ = fmt.Fprintln(p.to, task)
		}
	}
	if p.bar != nil {
		_ = p.bar.Set(min(100*done/max(total, 1), 99))
	}
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}
