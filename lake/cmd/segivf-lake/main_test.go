package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	_ "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"

	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/test/apicheck"
)

// writeTable makes db.docs with iceberg-go, so that make test needs no Python.
func writeTable(t *testing.T, folder string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := catalog.Load(t.Context(), "default",
		iceberg.Properties{"type": "sql", "sql.dialect": "sqlite", "sql.driver": "sqlite",
			"uri": filepath.Join(folder, "catalog.db"), "warehouse": "file://" + folder})
	must(err)
	must(c.CreateNamespace(t.Context(), []string{"db"}, nil))
	created, err := c.CreateTable(t.Context(), []string{"db", "docs"}, iceberg.NewSchemaWithIdentifiers(0, []int{1},
		iceberg.NestedField{ID: 1, Name: "name", Type: iceberg.PrimitiveTypes.String, Required: true},
		iceberg.NestedField{ID: 2, Name: "emb",
			Type: &iceberg.ListType{ElementID: 3, Element: iceberg.PrimitiveTypes.Float32}}))
	must(err)
	schema, err := table.SchemaToArrowSchema(created.Schema(), nil, false, false)
	must(err)
	rows, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{
		`[{"name": "a", "emb": [1, 0]}, {"name": "b\u001b", "emb": [10, 10]},
		{"name": "c", "emb": [0.5, 0.1]}, {"name": "d"}]`})
	must(err)
	_, err = created.AppendTable(t.Context(), rows, 100, nil)
	must(err)
	const query = `{"vector": [1, 0], "only": "name > 'bz'", "words": "c x", "n": 1}`
	must(os.WriteFile(filepath.Join(folder, "q.jsonl"), []byte(query), 0o600))
}

func TestCommands(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the fixture's catalog stays open, and its warehouse is a Unix path")
	}
	folder := t.TempDir()
	writeTable(t, folder)
	t.Chdir(folder)
	for _, c := range []struct {
		line       string
		status     int
		out, notes string
	}{
		{"status", 0, "no index", ""},
		{"search q.jsonl --column emb --metric dot -k 1 --json", 0, `{"query":0,"hits":[{"id":"b\u001b","score":10}]}`,
			"by scan"},
		{"index --column emb --metric dot", 0, "3 vectors of 1 data file in 1 shard", ""},
		{"search q.jsonl --column emb", 0, `b\x1b`, "by index:"},
		{"search q.jsonl --column emb --where name='c' --json", 0, `[{"id":"c","score":0.5}]`, "by index:"},
		{"search q.jsonl --column emb --where id()='c' --json", 0, `[{"id":"c","score":0.5}]`, "by index:"},
		{"search q.jsonl --column emb --where id='c'", 1, "", `id is the column "name"`},
		{"search q.jsonl --column emb --where namr='c'", 1, "", `no column "namr"; the nearest is "name"`},
		{"search q.jsonl --column emb --columns emb,name -k 1", 0, `{"emb":[10,10],"name":"b\u001b"}`, ""},
		{"search q.jsonl --column emb --where-column only --columns emb --json", 0,
			`[{"id":"c","score":0.5,"fields":{"emb":[0.5,0.1]}}]`, "by index:"},
		{"search q.jsonl --column emb --where-column olny", 1, "", `no column "olny"`},
		{"search q.jsonl --column emb --where-column n", 1, "", "q.jsonl: line 1 (row 0): expected a string in n"},
		{"search q.jsonl --column emb --columns nam", 1, "", `no column "nam"`},
		{"search --query D --in name --language neutral --columns emb --json", 0, `"fields":{"emb":null}}]`, "by scan"},
		{"index --text name --language neutral", 0, "4 texts of 1 data file in 1 shard", ""},
		{"search --query a --text name --json", 0, `[{"id":"a","score":`, "by index:"},
		{"search q.jsonl --text words --in name --column emb --json", 0, `[{"id":"c","score":3},{"id":"b`, "by index:"},
		{"search q.jsonl --text words --in name --match all --json", 0, `"hits":[]`, "by index:"},
		{"drop --column name", 0, "removed 1 pointer and 2 files", ""},
		{"search --query a", 2, "", "needs --in"},
		{"search q.jsonl --column emb --in name", 2, "", "go with --query or --text"},
		{"search q.jsonl", 2, "", `"column" is required`},
		{"index --column emb --metric l2 --json", 0, `"outcome":"built"`, ""},
		{"search q.jsonl --column emb", 1, "", "[dot l2]: choose one"},
		{"drop --metric l2", 0, "removed 1 pointer and 2 files", ""},
		{"gc --grace 0", 0, "removed 0 pointers and 0 files", ""},
		{"status", 0, "index 2-dot, 1 generation: up to date", ""},
		{"search q.jsonl --column emb -k 0", 2, "", "-k must be"},
		{"search q.jsonl --column emb --recall 0", 2, "", "--recall must be"},
		{"search q.jsonl --column emb --refine 0", 2, "", "--refine must be"},
		{"index --column emb --kind tree", 2, "", `"tree"`},
		{"gc --grace -1h", 2, "", "--grace must be"},
		{"status --property secret", 2, "", "not KEY=VALUE"},
		{"search missing.npy --column emb", 1, "", "missing.npy"},
		{"index --column emb --metric manhattan", 2, "", "manhattan"},
		{"index --column emb --cache-dir s3://bucket/cache", 1, "", "the cache folder: s3://... is a URL"},
		{"index --column emb --store gs:/bucket", 1, "", `"gs" is not supported`},
		{"search https://localhost/q.jsonl --column emb", 1, "", "https://... is a URL"},
		{"index", 2, "", `"column"`},
		{"serve --text name", 2, "", `"column"`},
	} {
		words := strings.Fields(c.line)
		args := append([]string{words[0], "db.docs", "--catalog", "sqlite:///catalog.db", "--store", "store",
			"--cache-dir", "cache"}, words[1:]...)
		var out, notes strings.Builder
		status := run(t.Context(), args, nil, &out, &notes)
		if status != c.status || !strings.Contains(out.String(), c.out) || !strings.Contains(notes.String(), c.notes) {
			t.Errorf("%s: status %d\n%s%s", c.line, status, &out, &notes)
		}
		if strings.HasSuffix(c.line, "--json") && !json.Valid([]byte(out.String())) {
			t.Errorf("%s printed %s", c.line, &out)
		}
	}
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		var out strings.Builder
		status := run(t.Context(), []string{arg}, nil, &out, &out)
		text := out.String()
		if status != 0 || !strings.HasPrefix(text, "segivf-lake ") ||
			!strings.HasSuffix(text, fmt.Sprintf("kernels %s\n", simd.Active())) {
			t.Errorf("%s: status %d, %q", arg, status, text)
		}
	}
}

func TestFlagsAreKept(t *testing.T) {
	apicheck.Keep(t, "../../testdata/flags.txt", apicheck.Flags(rootCommand()))
}
