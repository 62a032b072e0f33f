package vecfile

import (
	"fmt"
	"slices"
	"strings"
)

// The names that mark a column without an option, in any letter case.
var (
	idNames     = []string{"id", "_id"}
	vectorNames = []string{"vector", "embedding", "emb", "values", "embeddings", "vec"}
)

func isNamed(name string, known []string) bool {
	return slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
}

// findColumn returns the position of a name, preferring the same letter case,
// or -1.
func findColumn(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func needColumn(names []string, name string) (int, error) {
	i := findColumn(names, name)
	if i < 0 {
		return i, fmt.Errorf("no column is named %q; there are %s", name, list(names))
	}
	return i, nil
}

// idColumn returns the position of the ids, or -1 if there are none.
func (s *source) idColumn(names []string) (int, error) {
	switch s.IDColumn {
	case NoID:
		return -1, nil
	case "":
		for _, name := range idNames {
			if i := findColumn(names, name); i >= 0 {
				return i, nil
			}
		}
		return -1, nil
	}
	return needColumn(names, s.IDColumn)
}

// vectorColumn returns the position of the vectors: the column that the option
// names, else the only one that holds a list of numbers, else the one with a
// usual name, whose contents will then be explained. It is -1 if none does.
func (s *source) vectorColumn(names []string, holdsList func(i int) bool) (int, error) {
	if s.VectorColumn != "" {
		return needColumn(names, s.VectorColumn)
	}
	var lists []string
	found := -1
	for i, name := range names {
		if holdsList(i) {
			lists, found = append(lists, name), i
		}
	}
	if len(lists) > 1 {
		return -1, fmt.Errorf("several columns hold lists of numbers: %s; choose one with --vector-column", list(lists))
	}
	if found < 0 {
		found = slices.IndexFunc(names, func(name string) bool { return isNamed(name, vectorNames) })
	}
	return found, nil
}

// textVectorColumn is vectorColumn for text, where only the first row tells
// what a column holds. That row may be faulty, and other columns may hold short
// lists such as page numbers, so a usual name counts for more.
func (s *source) textVectorColumn(names []string, holdsList, holdsScalar func(i int) bool) (int, error) {
	usual := func(i int) bool { return isNamed(names[i], vectorNames) && !holdsScalar(i) }
	for i := range names {
		if usual(i) {
			return s.vectorColumn(names, usual)
		}
	}
	return s.vectorColumn(names, holdsList)
}

func errNoVectors(names []string) error {
	return fmt.Errorf("no column holds a list of numbers; there are %s; name one with --vector-column", list(names))
}

func (row *Row) setField(name string, value any) {
	if row.Fields == nil {
		row.Fields = map[string]any{}
	}
	row.Fields[name] = value
}
