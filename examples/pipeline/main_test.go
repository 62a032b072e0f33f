//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_PIPELINE") != "" {
		main()
		return
	}
	m.Run()
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// story returns a log, the offset after each number of its events, and the views that they add up to.
func story(events int) (log []byte, offsets []int, views map[string]int64) {
	offsets, views = []int{0}, map[string]int64{}
	for i := range events {
		if i%4 == 0 {
			log = fmt.Appendf(log, `{"publish": "%d", "vector": [1, %d, %d]}`+"\n", i/4, i%7, i%11)
			views[strconv.Itoa(i/4)] = 0
		} else {
			id := strconv.Itoa(i * 7919 % len(views))
			log = fmt.Appendf(log, `{"view": "%s"}`+"\n", id)
			views[id]++
		}
		offsets = append(offsets, len(log))
	}
	return log, offsets, views
}

// runUntil starts the pipeline, and signals it once it has reached an offset. It returns where it resumed.
func runUntil(t *testing.T, dir string, offset int, signal os.Signal) (resumed int) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], filepath.Join(dir, "log"), filepath.Join(dir, "index"))
	cmd.Env, cmd.Stderr = append(os.Environ(), "BE_THE_PIPELINE=1"), os.Stderr
	progress, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	var state string
	_, err = fmt.Fscanln(progress, &state, &resumed)
	for reached := resumed; err == nil && reached < offset; {
		_, err = fmt.Fscanln(progress, &state, &reached)
	}
	ok(t, err)
	ok(t, cmd.Process.Signal(signal))
	_, err = io.Copy(io.Discard, progress)
	ok(t, err)
	if err := cmd.Wait(); (err != nil) != (signal == os.Kill) {
		t.Fatalf("after %v, the pipeline ended with %v", signal, err)
	}
	return resumed
}

func TestEachEventCountsOnceAcrossKills(t *testing.T) {
	const events = 9000
	dir := t.TempDir()
	log, offsets, want := story(events)

	// The log ends in half a line, and the kill loses the 500 events that are visible but not durable.
	ok(t, os.WriteFile(filepath.Join(dir, "log"), log[:offsets[1500]+5], 0o600))
	runUntil(t, dir, offsets[1500], os.Kill)
	ok(t, os.WriteFile(filepath.Join(dir, "log"), log, 0o600))
	if resumed := runUntil(t, dir, offsets[1900], os.Kill); resumed != offsets[1000] {
		t.Errorf("resumed at %d, want %d", resumed, offsets[1000])
	}
	// These kills land in the midst of writes, merges and commits.
	for _, event := range []int{3300, 4900, 6000, 8200} {
		runUntil(t, dir, offsets[event], os.Kill)
	}
	runUntil(t, dir, len(log), os.Interrupt)

	ix, err := segivf.Open(filepath.Join(dir, "index"), segivf.Options{ReadOnly: true})
	ok(t, err)
	defer ix.Close()
	got := map[string]int64{}
	for doc, err := range ix.Scroll(t.Context(), segivf.Scroll{WithFields: true}) {
		ok(t, err)
		got[doc.ID] = doc.Fields["views"].(int64)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got the views %v\nwant %v", got, want)
	}
	if checkpoint := ix.Checkpoint(); !bytes.Equal(checkpoint, fmt.Append(nil, len(log))) {
		t.Errorf("the checkpoint is %s, want %d", checkpoint, len(log))
	}
}
