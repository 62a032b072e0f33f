//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	shellBlock  = regexp.MustCompile("(?ms)^```(sh|shell|bash|console)\n(.*?)^```")
	runsSegivf  = regexp.MustCompile(`(^|\| )segivf `)
	usesAddress = regexp.MustCompile(`segivf (serve|import)`)
	inputFile   = regexp.MustCompile(`[\w-]+\.(parquet|npy|jsonl)\b`)
)

// An example is a command, and in a console block what it prints.
type example struct {
	command, output string
	console         bool
}

func examplesIn(markdown string) (all []example) {
	for _, block := range shellBlock.FindAllStringSubmatch(markdown, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			command, prompted := strings.CutPrefix(line, "$ ")
			if console := block[1] == "console"; prompted || !console {
				all = append(all, example{command: strings.TrimSpace(command), console: console})
			} else if len(all) > 0 {
				all[len(all)-1].output += line
			}
		}
	}
	return all
}

// runExamples runs the segivf commands in order, in one directory. A file shown
// with cat is written first, and any other input is made of random rows.
func runExamples(t *testing.T, examples []example, compare bool) {
	dir, ran := t.TempDir(), 0
	for _, e := range examples {
		if name, ok := strings.CutPrefix(e.command, "cat "); ok && e.output != "" {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(e.output), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if !runsSegivf.MatchString(e.command) {
			continue
		}
		for _, name := range inputFile.FindAllString(e.command, -1) {
			if _, err := os.Stat(filepath.Join(dir, name)); err != nil &&
				!strings.Contains(e.command, "segivf export") {
				if err := writeRandom(filepath.Join(dir, name), 40, 24); err != nil {
					t.Fatal(err)
				}
			}
		}
		ran++
		if strings.HasPrefix(e.command, "segivf serve") && !strings.Contains(e.command, "--listen") {
			serveAndStop(t, dir, e.command)
			continue
		}
		// A test can't count on a given address, so only the flags of a command that has one are checked.
		cmd := exec.Command("sh", "-c", usesAddress.ReplaceAllString(e.command, "$0 --help"))
		var stderr strings.Builder
		cmd.Dir, cmd.Stderr = dir, &stderr
		if out, err := cmd.Output(); err != nil {
			t.Errorf("%s: %v\n%s", e.command, err, stderr.String())
		} else if compare && e.console && string(out) != e.output {
			t.Errorf("%s printed\n%swant\n%s", e.command, out, e.output)
		}
	}
	if ran == 0 {
		t.Error("found no examples")
	}
}

// serveAndStop runs a server on a free port, until it has answered one request.
func serveAndStop(t *testing.T, dir, command string) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec "+command+" --listen 127.0.0.1:0")
	cmd.Dir = dir
	logs, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var listening struct{ URL string }
	if err := json.NewDecoder(logs).Decode(&listening); err != nil {
		t.Fatalf("%s did not start: %v", command, err)
	}
	response, err := http.Get(listening.URL + "/readyz")
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
		t.Errorf("%s answered %v, %v", command, response, err)
	}
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
		t.Errorf("%s: %v", command, err)
	}
}

func TestDocumentedExamples(t *testing.T) {
	// The README's output is from real data, which the tests don't have.
	pages := map[string]bool{"docs/command-line.md": true, "docs/server.md": true, "README.md": false}
	for name, compare := range pages {
		t.Run(name, func(t *testing.T) {
			markdown, err := os.ReadFile(filepath.Join("../..", name))
			if err != nil {
				t.Fatal(err)
			}
			runExamples(t, examplesIn(string(markdown)), compare)
		})
	}
}

func TestHelpExamples(t *testing.T) {
	root := rootCommand()
	text, deletes := root.Example, ""
	for _, cmd := range root.Commands() {
		if cmd.Name() == "delete" { // last, since the others look up the rows that it deletes
			deletes = cmd.Example
		} else {
			text += "\n" + cmd.Example
		}
	}
	runExamples(t, examplesIn("```sh\n"+text+"\n"+deletes+"\n```"), false)
}
