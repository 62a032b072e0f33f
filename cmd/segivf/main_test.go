package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

// TestMain builds the program and puts it first on the PATH.
func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "segivf-test")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(bin) }()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprint(err, "\n", string(out)))
	}
	if err := os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		panic(err)
	}
	m.Run()
}

// writeRandom writes rows with the ids 0 to n-1 and the fields lang and year, and in docs.jsonl a body.
// The same dimension gives the same vectors in every file.
func writeRandom(path string, n, dim int) error {
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]vecfile.Row, n)
	var schema vecfile.Schema
	for i := range rows {
		fields := map[string]any{"lang": []string{"en", "de"}[i%2], "year": int64(2010 + i%15)}
		if filepath.Base(path) == "docs.jsonl" {
			fields["body"] = fmt.Sprint("connection ", i)
		}
		rows[i] = vecfile.Row{ID: strconv.Itoa(i), Fields: fields}
		for range dim {
			rows[i].Vector = append(rows[i].Vector, float32(random.NormFloat64()))
		}
		schema.Observe(&rows[i])
	}
	var data strings.Builder
	w, err := vecfile.NewWriter(&data, strings.TrimPrefix(filepath.Ext(path), "."), dim, schema)
	for i := 0; i < n && err == nil; i++ {
		err = w.Write(&rows[i])
	}
	if err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(data.String()), 0o600)
}

func TestScripts(t *testing.T) {
	number := func(ts *testscript.TestScript, text string) int {
		n, err := strconv.Atoi(text)
		ts.Check(err)
		return n
	}
	hdf5, err := filepath.Abs("../../vecfile/testdata/angular.hdf5")
	if err != nil {
		t.Fatal(err)
	}
	collections, err := filepath.Abs("../../testdata/frozen/v1/server")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HDF5", hdf5)
			return os.CopyFS(filepath.Join(env.WorkDir, "collections"), os.DirFS(collections))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// random FILE ROWS DIM
			"random": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(writeRandom(ts.MkAbs(args[0]), number(ts, args[1]), number(ts, args[2])))
			},
			// append FILE OTHER
			"append": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(ts.ReadFile(args[0])+ts.ReadFile(args[1])), 0o600))
			},
			// checkpoint INDEX [TEXT] sets the checkpoint as a program would, or prints it.
			"checkpoint": func(ts *testscript.TestScript, _ bool, args []string) {
				ix, err := segivf.Open(ts.MkAbs(args[0]), segivf.Options{})
				ts.Check(err)
				if len(args) > 1 {
					var b segivf.Batch
					b.SetCheckpoint([]byte(args[1]))
					ts.Check(ix.Write(t.Context(), &b))
				}
				_, err = ts.Stdout().Write(ix.Checkpoint())
				ts.Check(err)
				ts.Check(ix.Close())
			},
			// columns INDEX creates an index with the columns a and b.
			"columns": func(ts *testscript.TestScript, _ bool, args []string) {
				columns := map[string]segivf.Column{"a": {Dim: 2}, "b": {Dim: 3}}
				ix, err := segivf.Open(ts.MkAbs(args[0]), segivf.Options{Columns: columns})
				ts.Check(err)
				ts.Check(ix.Close())
			},
			// kinds INDEX creates an index whose one row has a sparse vector and a multivector.
			"kinds": func(ts *testscript.TestScript, _ bool, args []string) {
				ix, err := segivf.Open(ts.MkAbs(args[0]), segivf.Options{Columns: map[string]segivf.Column{
					"s": {Kind: segivf.SparseColumn, IDF: true}, "m": {Kind: segivf.MultivectorColumn, Dim: 2},
				}})
				ts.Check(err)
				ts.Check(ix.Upsert(t.Context(), segivf.Doc{
					ID: "a", Fields: map[string]any{"sparse": true},
					Multivectors: map[string][][]float32{"m": {{1, 2}, {3, 4}}},
					Sparse:       map[string]segivf.SparseVector{"s": {Indices: []uint32{7}, Values: []float32{0.5}}},
				}))
				ts.Check(ix.Close())
			},
			// alter INDEX NAME [DIM] adds a column as a program would, or without DIM drops it.
			"alter": func(ts *testscript.TestScript, _ bool, args []string) {
				ix, err := segivf.Open(ts.MkAbs(args[0]), segivf.Options{})
				ts.Check(err)
				if len(args) > 2 {
					ts.Check(ix.AddColumn(t.Context(), args[1], segivf.Column{Dim: number(ts, args[2])}))
				} else {
					ts.Check(ix.DropColumn(t.Context(), args[1]))
				}
				ts.Check(ix.Close())
			},
			// lose-segments INDEX removes the files of its segments.
			"lose-segments": func(ts *testscript.TestScript, _ bool, args []string) {
				files, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*.seg"))
				ts.Check(err)
				for _, file := range files {
					ts.Check(os.Remove(file))
				}
			},
			// damage INDEX ROWS flips bits all over the segment with that many rows.
			"damage": func(ts *testscript.TestScript, _ bool, args []string) {
				ix, err := segivf.Open(ts.MkAbs(args[0]), segivf.Options{ReadOnly: true})
				ts.Check(err)
				segments := ix.Stats().Segments
				ts.Check(ix.Close())
				for _, s := range segments {
					if s.Rows == number(ts, args[1]) {
						path := filepath.Join(args[0], filepath.Base(s.File))
						data := []byte(ts.ReadFile(path))
						for i := len(data) / 4; i < len(data)/2; i += 64 {
							data[i] ^= 1
						}
						ts.Check(os.WriteFile(ts.MkAbs(path), data, 0o600))
					}
				}
			},
		},
	})
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		if !cmd.Hidden && !strings.Contains(cmd.Example, "segivf "+cmd.Name()) {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
}
