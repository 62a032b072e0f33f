package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func segbench(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, progress strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&progress)
	err = root.ExecuteContext(t.Context())
	return out.String(), progress.String(), err
}

var tiny = []string{"--rows", "600", "--dim", "24", "--max-queries", "6"}

func TestEveryWorkloadPrintsJSONAndWritesAReport(t *testing.T) {
	for args, key := range map[string]string{
		"--timing 0":                            "allocations_per_search",
		"nrt --intervals 2 --interval 10ms":     "samples",
		"refresh --rounds 3":                    "median_syncs_per_commit",
		"commits --commits 3 --timing 0":        "slowdown",
		"drift --commits 1 --timing 0":          "recall_loss",
		"warm":                                  "flush",
		"filter --timing 0":                     "filters",
		"recall --timing 0 --audit 1ms":         "misses",
		"io --no-evict --adapt 0":               "as_is",
		"limits --timing 0 --working-set 65536": "searches",
		"scale --timing 0":                      "sizes",
		"ablation --timing 0":                   "entries",
	} {
		t.Run(args, func(t *testing.T) {
			scratch, page := t.TempDir(), filepath.Join(t.TempDir(), "report.html")
			t.Setenv("TMPDIR", scratch)
			stdout, stderr, err := segbench(t,
				append(strings.Fields(args), append(tiny, "--json", "--report", page)...)...)
			if err != nil {
				t.Fatal(err)
			}
			var result map[string]any
			if err := json.Unmarshal([]byte(stdout), &result); err != nil || result[key] == nil {
				t.Errorf("no %q in %s: %v", key, stdout, err)
			}
			if !strings.Contains(stderr, "Adding rows") {
				t.Errorf("no progress in %q", stderr)
			}
			if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "The data is synthetic") {
				t.Errorf("the report doesn't say that its data is synthetic: %v", err)
			}
			if left, _ := os.ReadDir(scratch); len(left) > 0 {
				t.Errorf("left %v behind", left)
			}
		})
	}
}

func TestMergeTimeIsAlwaysGiven(t *testing.T) {
	for args, want := range map[string]string{"": `0\.\d`, "--commits 1 --no-compact": `0,`} {
		stdout, _, err := segbench(t, append(strings.Fields(args+" --timing 0 --json"), tiny...)...)
		if err != nil || !regexp.MustCompile(`"merge_seconds": (`+want+`|[1-9])`).MatchString(stdout) {
			t.Errorf("%q: got %v and %s", args, err, stdout)
		}
	}
}

func TestOutputNamesTheReadPath(t *testing.T) {
	for _, workload := range []string{"--timing 0", "filter --timing 0", "nrt --intervals 1 --interval 10ms"} {
		for path, want := range map[string]string{"mmap": `mmap \(forced`, "uring": `(uring|prefetch) \(forced`} {
			stdout, _, err := segbench(t, append(strings.Fields(workload+" --reads "+path), tiny...)...)
			if err != nil || !regexp.MustCompile("Read path: "+want).MatchString(stdout) {
				t.Errorf("%s --reads %s: got %v and %s", workload, path, err, stdout)
			}
		}
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"nowhere":                       "nowhere",
		"--base rows.fbin":              "both base and query files",
		"--metric manhattan":            "manhattan",
		"--plot chart.gif":              ".svg or .png",
		"--report nowhere/report.html":  "nowhere",
		"--max-queries 0":               "at least 1",
		"--index s3://bucket/x":         "is a URL",
		"gs://bucket/words":             "is a URL",
		"--save S3://bucket/x.json":     "is a URL",
		"compare x --indexes s3://b":    "is a URL",
		"compare x --parts odd":         `named "odd"`,
		"limits --working-set 5":        "from 16 KiB",
		"--rows -5":                     "negative",
		"--reads disk":                  "auto, mmap or uring",
		"io --reads mmap":               "every path",
		"--dim 2000000000":              "outside 1 to",
		"--max-queries 2000000000":      "at most",
		"--commits -1":                  "negative",
		"--limit -5":                    "negative",
		"--report .":                    "is a folder",
		"--save main.go/x":              "not a folder",
		"io --no-evict --max-queries 5": "queries of its own",
		"filter -k 7":                   "k is 7",
		"recall --cases plain,odd":      `named "odd"`,
		"recall --max-rows 10":          "need 200 rows",
		"recall --second nowhere":       "nowhere",
		"nrt --rows 10":                 "needs 400",
		"nrt --qps 0":                   "needs intervals and searches",
		"scale --rows 0":                "at least 1",
	} {
		if stdout, _, err := segbench(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) ||
			stdout != "" {
			t.Errorf("%s: got %v and output %q, want an error with %q", args, err, stdout, want)
		}
	}
}
