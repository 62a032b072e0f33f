package apicheck

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// API lists what the package in dir exports, down to the fields and methods of the types that its
// aliases and signatures reach in its own internal packages. A type goes by its public name, so
// that moving it or renaming a parameter changes nothing.
func API(t testing.TB, dir string) []string {
	t.Helper()
	// This also keeps go test from reusing a result after an edit that the linker discards.
	if _, err := os.ReadDir(dir); err != nil {
		t.Fatal(err)
	}
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	list.Dir, list.Stderr = dir, os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	path, export, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	open := func(string) (io.ReadCloser, error) { return os.Open(export) }
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
	if err != nil {
		t.Fatal(err)
	}

	a := api{pkg: pkg, names: map[*types.TypeName]string{}}
	var exported []types.Object
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			exported = append(exported, object)
			_, isType := object.(*types.TypeName)
			if named, ok := types.Unalias(object.Type()).(*types.Named); ok && isType {
				a.names[named.Obj()] = name
			}
		}
	}
	for _, object := range exported {
		switch o := object.(type) {
		case *types.Const:
			a.add("const %s %s = %s", o.Name(), a.text(o.Type()), o.Val().ExactString())
		case *types.Var:
			a.add("var %s %s", o.Name(), a.text(o.Type()))
		case *types.Func:
			a.add("func %s%s", o.Name(), a.signature(o.Signature()))
		case *types.TypeName:
			a.describe(o.Name(), types.Unalias(o.Type()))
		}
	}
	for _, leak := range a.leaks {
		t.Errorf("the API of %s has %s, whose package may change", path, leak)
	}
	return a.lines
}

type api struct {
	pkg   *types.Package
	names map[*types.TypeName]string // of the types that are described
	lines []string
	leaks []string // types that a caller could name only by importing a package that may change
}

func (a *api) add(format string, args ...any) {
	a.lines = append(a.lines, fmt.Sprintf(format, args...))
}

func (a *api) describe(name string, t types.Type) {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		a.add("type %s struct", name)
		a.fields(name, u)
	case *types.Interface:
		a.add("type %s interface of %d methods", name, u.NumMethods()) // one more breaks its implementations
	default:
		a.add("type %s %s", name, a.text(u))
	}
	if types.Comparable(t) {
		a.add("type %s is comparable", name)
	}
	values, all := types.NewMethodSet(t), types.NewMethodSet(types.NewPointer(t))
	if types.IsInterface(t) {
		all = values
	}
	for m := range all.Methods() {
		if method := m.Obj().(*types.Func); method.Exported() {
			receiver := name
			if values.Lookup(nil, method.Name()) == nil {
				receiver = "*" + name
			}
			a.add("type %s method (%s) %s%s", name, receiver, method.Name(), a.signature(method.Signature()))
		}
	}
}

func (a *api) fields(name string, s *types.Struct) {
	for i := range s.NumFields() {
		f := s.Field(i)
		if f.Exported() {
			a.add("type %s field %s", name, strings.TrimSpace(f.Name()+" "+a.text(f.Type())+" "+s.Tag(i)))
		}
		if inner, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			a.fields(name, inner)
		}
	}
}

func (a *api) signature(s *types.Signature) string {
	list := func(tuple *types.Tuple, variadic bool) string {
		var texts []string
		for v := range tuple.Variables() {
			texts = append(texts, a.text(v.Type()))
		}
		if last := len(texts) - 1; variadic {
			texts[last] = "..." + strings.TrimPrefix(texts[last], "[]")
		}
		return "(" + strings.Join(texts, ", ") + ")"
	}
	return strings.TrimSuffix(list(s.Params(), s.Variadic())+" "+list(s.Results(), false), " ()")
}

func (a *api) text(t types.Type) string {
	if alias, ok := t.(*types.Alias); ok && alias.Obj().Pkg() != a.pkg && !a.private(alias.Obj()) {
		return types.TypeString(t, (*types.Package).Name) // another public package's own name for a type
	}
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return "*" + a.text(t.Elem())
	case *types.Slice:
		return "[]" + a.text(t.Elem())
	case *types.Map:
		return "map[" + a.text(t.Key()) + "]" + a.text(t.Elem())
	case *types.Signature:
		return "func" + a.signature(t)
	case *types.Named:
		o := t.Obj()
		if a.names[o] == "" && a.private(o) {
			a.names[o] = o.Pkg().Name() + "." + o.Name()
			a.describe(a.names[o], t)
		}
		if name := a.names[o]; name != "" {
			return name
		}
		if o.Pkg() != nil && mayChange(o.Pkg().Path()) {
			a.leaks = append(a.leaks, t.String())
		}
	}
	return types.TypeString(t, (*types.Package).Name)
}

// private reports whether a caller can reach a type only through this package's API.
func (a *api) private(o *types.TypeName) bool {
	return o.Pkg() != nil && (!o.Exported() || strings.Contains(o.Pkg().Path(), "/internal/"))
}

// mayChange reports whether a package is one of the project's that don't stay compatible.
func mayChange(path string) bool {
	folder, own := strings.CutPrefix(path, "github.com/segivf/segivf/")
	return own && folder != "server" && folder != "bucket" && folder != "lake"
}
