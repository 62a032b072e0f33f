package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// command runs segivf in this process, and returns all that it said.
func command(t *testing.T, args ...string) string {
	t.Helper()
	root, said := rootCommand(), new(bytes.Buffer)
	root.SetArgs(args)
	root.SetOut(said)
	root.SetErr(said)
	if err := root.ExecuteContext(t.Context()); err != nil {
		said.WriteString("error: " + err.Error())
	}
	return said.String()
}

func TestAddByURLStoresWhatAddByDirectoryDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"ids.jsonl": `{"id": 7, "vector": [1, 0], "n": 1.0, "m": {"big": 9007199254740993}}
{"id": "doc/1", "vector": [0, 2], "n": 1}
{"id": "007", "vector": [3, 3]}
{"id": "550e8400-e29b-41d4-a716-446655440000", "vector": [4, 0]}`,
		"bare.jsonl": "[5, 5]\n[6, 6]",
		"both.jsonl": `{"id": 8, "vector": [5, 5], "sparse": {"terms": {"indices": [1], "values": [2]}}}`,
		"wide.jsonl": "[1, 2, 3]",
		"huge.jsonl": "[1, 1]\n[1e30, 1e30]",
	} {
		if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	url := newPeer(t, "data").url + "/collections/My%20Docs"
	says := func(want string, args ...string) {
		t.Helper()
		if got := command(t, args...); !strings.Contains(got, want) {
			t.Errorf("%q said %q, want %q", args, got, want)
		}
	}
	says("give --api-key", "add", url, "ids.jsonl")
	t.Setenv("SEGIVF_API_KEY", "all")
	says("added 4 rows", "add", url, "ids.jsonl", "--metric", "l2")
	says("numbering the rows from 8", "add", url, "bare.jsonl")
	says("sparse.terms is stored as a plain field", "add", url, "both.jsonl")
	folders, _ := filepath.Glob("data/my_docs~*")
	if len(folders) != 1 {
		t.Fatal(folders)
	}
	says("give the collection's URL", "add", folders[0], "ids.jsonl")
	says("wide.jsonl: row 0: expected 2 dimensions", "add", url, "bare.jsonl", "wide.jsonl")
	says("huge.jsonl: from line 1 (row 0) on", "add", url, "huge.jsonl")
	says("--precision has no effect", "add", url, "ids.jsonl", "--precision", "float32")
	says("can't be changed to dot", "add", url, "ids.jsonl", "--metric", "dot")
	says("needs the index's directory", "add", url, "ids.jsonl", "--text", "n")
	says("needs the index's directory", "add", url, "ids.jsonl", "--sparse", "terms")
	says("needs the index's directory", "add", url, "ids.jsonl", "--multivector", "tokens")
	says("/collections/NAME", "add", strings.TrimSuffix(url, "/My%20Docs"), "ids.jsonl")

	says("added 4 rows", "add", "local", "ids.jsonl", "--metric", "l2")
	ids := []string{"7", "doc/1", "007", "550e8400-e29b-41d4-a716-446655440000"}
	want := command(t, append([]string{"get", "local"}, ids...)...)
	if got := command(t, append([]string{"get", folders[0]}, ids...)...); got != want || strings.Count(got, "\n") != 4 {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	says(`"vector":[6,6]`, "get", folders[0], "9")
	says("ok: 6 rows", "check", folders[0])
}

func TestAddByURLKeepsWithinStrictMode(t *testing.T) {
	file, p := filepath.Join(t.TempDir(), "bare.jsonl"), newPeer(t, t.TempDir())
	if err := os.WriteFile(file, []byte("[1]\n[2]\n[3]"), 0o666); err != nil {
		t.Fatal(err)
	}
	p.ask("PUT /collections/c", `{"vectors":{"size":1,"distance":"Dot"},
		"strict_mode_config":{"enabled":true,"max_query_limit":2,"upsert_max_batchsize":2}}`)
	for range 2 {
		if said := command(t, "add", p.url+"/collections/c", file, "--api-key=all"); strings.Contains(said, "error") {
			t.Fatal(said)
		}
	}
	if count := p.ask("POST /collections/c/points/count", "{}")["count"]; fmt.Sprint(count) != "6" {
		t.Error("points:", count)
	}
}

func TestAddByURLFillsColumnsOfEveryKind(t *testing.T) {
	t.Chdir(t.TempDir())
	const row = `{"id":"%d","vector":[1,0],"sparse":{"s":{"indices":[4],"values":[2]}},` +
		`"multivectors":{"m":[[0,1]]}}` + "\n"
	for id := range 2 {
		if err := os.WriteFile(fmt.Sprint(id, ".jsonl"), fmt.Appendf(nil, row, id), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	command(t, "add", "data/docs", "0.jsonl", "--sparse", "s", "--multivector", "m")
	url := newPeer(t, "data").url + "/collections/docs"
	t.Setenv("SEGIVF_API_KEY", "all")
	said := command(t, "add", url, "1.jsonl")
	if got := command(t, "get", "data/docs", "1"); got != fmt.Sprintf(row, 1) {
		t.Errorf("add said %q, and stored %s", said, got)
	}
}
