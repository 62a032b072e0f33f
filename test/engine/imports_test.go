package engine_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers orders the top folders. A package imports only from the rows above its own, and from its own folder.
var layers = [][]string{
	{"internal"},
	{"iopath", "text"},
	{"codec", "fields", "postings"},
	{"centroidgraph", "spill"},
	{"hotstart"},
	{"segment"},
	{"segbuild"},
	{"commitlog", "remote"},
	{"reader"},
	{"audit", "merge", "query"},
	{"writer"},
	{"."},
	{"parquetfile", "s3store"},
	{"bucket", "server", "vecfile"},
	{"bench"},
	{"cmd"},
	{"examples", "lake"},
	{"test", "testdata"},
}

// engineModules are all that the root package and the rows above it may import.
var engineModules = []string{
	"github.com/RoaringBitmap/roaring/v2", "github.com/cespare/xxhash/v2", "github.com/edsrzf/mmap-go",
	"github.com/blevesearch/snowballstem", "golang.org/x/text/unicode/norm",
	"golang.org/x/sys",
	"golang.org/x/sync/semaphore",
}

func within(folder string) func(parent string) bool {
	return func(parent string) bool { return folder == parent || strings.HasPrefix(folder, parent+"/") }
}

// layerOf returns the row of a package, or -1, and the entry that covers it.
func layerOf(folder string) (int, string) {
	for row, entries := range layers {
		if at := slices.IndexFunc(entries, within(folder)); at >= 0 {
			return row, entries[at]
		}
	}
	return -1, ""
}

func TestImportOrder(t *testing.T) {
	const module = "github.com/segivf/segivf"
	root, _ := layerOf(".")
	t.Chdir("../..")
	ok(t, filepath.WalkDir(".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && file != "." && strings.ContainsAny(entry.Name()[:1], "._") {
			return fs.SkipDir
		}
		if filepath.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return nil
		}
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		row, own := layerOf(filepath.ToSlash(filepath.Dir(file)))
		if row < 0 {
			t.Errorf("%s is in no layer", file)
		}
		for _, spec := range source.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			domain, _, _ := strings.Cut(name, "/")
			switch folder, inside := strings.CutPrefix(name, module); {
			case name == "C":
				t.Errorf("%s uses cgo", file)
			case inside:
				if above, entry := layerOf(path.Clean("." + folder)); above >= row && entry != own {
					t.Errorf("%s imports %s, which is not in a row above it", file, name)
				}
			case row <= root && strings.Contains(domain, ".") && !slices.ContainsFunc(engineModules, within(name)):
				t.Errorf("%s imports %s, which every embedder would inherit", file, name)
			}
		}
		return nil
	}))
}
