package vecfile

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The names that mark a column without an option, in any letter case.
var (
	idNames     = []string{"id", "_id"}
	idListNames = []string{"id", "_id", "ids"}
	vectorNames = []string{"vector", "embedding", "emb", "values", "embeddings", "vec"}

	// vectorWord is found in names such as title_emb and contentVector.
	vectorWord = regexp.MustCompile(`(?i)(embed(ding)?|vector|(^|[^a-z])(emb|vec))s?($|[^a-z])`)

	// A sparse vector is two lists whose names differ only in these endings.
	sparseWeights = []string{"values", "value", "vals", "weights", "data"}
	sparseIndices = []string{"indices", "indexes", "idx", "dimensions", "token_ids"}
)

func isNamed(name string, known []string) bool {
	return slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
}

// endsInVectorWord tells title_embedding from embedding_model.
func endsInVectorWord(name string) bool {
	found := vectorWord.FindAllStringIndex(name, -1)
	return found != nil && found[len(found)-1][1] == len(name)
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

// choose selects the ids, also by one of more names, and the vectors, which there must be unless rows have text.
func (s *source) choose(names []string, candidates []candidate, more ...string) (c choice, err error) {
	c.id, err = s.chooseID(names, more...)
	if err == nil {
		c.vector, err = s.chooseVector(names, candidates)
	}
	if err == nil && c.vector.column < 0 && !s.hasText() {
		err = errNoVectors(names)
	}
	return c, err
}

// chooseID selects the ids: by the option, else by a usual name or one of more.
func (s *source) chooseID(names []string, more ...string) (selector, error) {
	switch s.IDColumn {
	case NoID:
	case "":
		for _, name := range slices.Concat(idNames, more) {
			if i := findColumn(names, name); i >= 0 {
				return selector{column: i, name: names[i]}, nil
			}
		}
	default:
		return parseSelector(names, s.IDColumn)
	}
	return noColumn, nil
}

// idOf returns a value as an id, which is the same in every format. A whole
// float counts as an integer, since pandas makes one of the other unasked.
func idOf(value any) (string, error) {
	switch v := value.(type) {
	case nil:
		return "", nil
	case string:
		return v, nil
	case int64:
		return strconv.FormatInt(v, 10), nil
	case uint64:
		return strconv.FormatUint(v, 10), nil
	case map[string]any:
		if len(v) == 1 { // MongoDB's {"$oid": "..."}
			return idOf(slices.Collect(maps.Values(v))[0])
		}
	case float64:
		if math.Abs(v) > 1<<53 {
			return "", fmt.Errorf("the id %v is a float too large to keep all its digits; "+
				"save ids as integers or text", v)
		}
		if v == math.Trunc(v) {
			return strconv.FormatInt(int64(v), 10), nil
		}
	}
	return "", fmt.Errorf("expected a string or an integer as the id, found %s", quote(fmt.Sprint(value)))
}

// A content is what a column is known to hold.
type content uint8

const (
	holdsUnknown  content = iota // null, or text that is no list
	holdsIntegers                // a list whose stored type is an integer
	holdsFloats                  // any other list of numbers, also a printed one
)

// A candidate is a column, or a value nested in one, that may be the vector.
type candidate struct {
	column int
	names  []string // the members that lead to it within the column
	holds  content
	length int // of the list; 0 if unknown
}

func (c candidate) isList() bool { return c.holds != holdsUnknown }

// A rank says how likely a candidate is to be the vector.
type rank uint8

const (
	rankNone     rank = iota
	rankNameOnly      // so that the error can say what the column holds instead
	rankIntegers      // more often tokens or labels
	rankFloats
	rankNamed
)

func (c candidate) rank(columns []string) rank {
	name := columns[c.column]
	named := vectorWord.MatchString(name) || slices.ContainsFunc(c.names, vectorWord.MatchString)
	switch list := c.isList(); {
	case list && named, c.isUsual(columns), c.holds == holdsFloats && strings.EqualFold(c.last(columns), "values"):
		return rankNamed
	case c.holds == holdsFloats, endsInVectorWord(c.last(columns)): // which may be null here, or in base64
		return rankFloats
	case list:
		return rankIntegers
	case isNamed(c.last(columns), vectorNames):
		return rankNameOnly
	}
	return rankNone
}

// isUsual reports whether the candidate is a whole column with a name that can only mean a vector.
func (c candidate) isUsual(columns []string) bool {
	name := columns[c.column]
	return len(c.names) == 0 && isNamed(name, vectorNames) && !strings.EqualFold(name, "values")
}

func (c candidate) last(columns []string) string {
	if len(c.names) == 0 {
		return columns[c.column]
	}
	return c.names[len(c.names)-1]
}

// chooseVector selects the vectors: by the option, else the one candidate of the
// highest rank. It asks if several share that rank, and gives a notice if it
// passes over other lists of numbers.
func (s *source) chooseVector(columns []string, candidates []candidate) (selector, error) {
	if s.hasText() && s.VectorColumn == NoVectors {
		return noColumn, nil
	}
	if s.hasText() && s.VectorColumn == "" {
		candidates = s.vectorsBesideText(columns, candidates)
	}
	dense, sparse := partSparse(columns, candidates)
	if s.VectorColumn != "" {
		chosen, err := parseSelector(columns, s.VectorColumn)
		for _, pair := range sparse {
			if err == nil && chosen.reaches(pair[0]) {
				err = errSparsePair(columns, pair)
			}
		}
		return chosen, err
	}
	best, top := bestCandidates(columns, dense)
	switch {
	case len(sparse) > 0 && top < rankFloats:
		return noColumn, errSparsePair(columns, sparse[0])
	case len(best) == 0:
		return noColumn, nil
	case len(best) > 1 && top > rankNameOnly:
		return noColumn, errSeveralVectors(candidateNames(columns, best))
	}
	chosen := best[0].selector(columns)
	if run := coordinateRun(columns, chosen); run != "" && top < rankNamed {
		return noColumn, errSeveralVectors([]string{chosen.name, run})
	} else if run != "" {
		s.warn("took the vectors from %s, and not from %s; --vector-column chooses", chosen.name, run)
	}
	others := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return c.holds == holdsUnknown || chosen.reaches(c)
	})
	s.warnPassedOver(chosen.name, candidateNames(columns, others))
	return chosen, nil
}

var coordinateStem = regexp.MustCompile(`(?i)^(|[a-z]|dim\w*|emb\w*|vec\w*|feat\w*|comp\w*|col|pca?)[ _.]?$`)

// coordinateRun returns FIRST:LAST for columns whose names, such as dim_0 to dim_9, suggest a number to a column.
func coordinateRun(columns []string, list selector) string {
	runs := map[string][]string{}
	for _, name := range columns {
		runs[stemOf(name)] = append(runs[stemOf(name)], name)
	}
	delete(runs, stemOf(columns[list.column])) // a table without a header
	for _, stem := range slices.Sorted(maps.Keys(runs)) {
		if run := runs[stem]; looksLikeCoordinates(stem, len(run)) {
			return run[0] + ":" + run[len(run)-1]
		}
	}
	return ""
}

// looksLikeCoordinates reports whether so many columns, whose names differ only in a number, hold a vector.
func looksLikeCoordinates(stem string, columns int) bool {
	return columns >= surelyCounting || columns > 2 && coordinateStem.MatchString(stem)
}

// stemOf returns a column's name without its number.
func stemOf(name string) string { return strings.TrimRight(name, "0123456789") }

func (s *source) warnPassedOver(chosen string, others []string) {
	if len(others) > 0 {
		s.warn("took the vectors from %s, and not from %s; --vector-column chooses", chosen, list(others))
	}
}

// bestCandidates returns those of the highest rank, and that rank.
func bestCandidates(columns []string, candidates []candidate) (best []candidate, top rank) {
	for _, c := range candidates {
		switch r := c.rank(columns); {
		case r > top:
			best, top = []candidate{c}, r
		case r == top && r > rankNone:
			best = append(best, c)
		}
	}
	// A row's own "vector" goes before one within its metadata.
	if slices.ContainsFunc(best, func(c candidate) bool { return c.isUsual(columns) && c.isList() }) {
		best = slices.DeleteFunc(best, func(c candidate) bool { return len(c.names) > 0 })
	}
	return best, top
}

func candidateNames(columns []string, candidates []candidate) (names []string) {
	for _, c := range candidates {
		names = append(names, c.selector(columns).name)
	}
	return names
}

// partSparse sets apart each pair of lists that are a sparse vector's weights and indices.
func partSparse(columns []string, candidates []candidate) (dense []candidate, sparse [][2]candidate) {
	indices := map[string]candidate{}
	for _, c := range candidates {
		if start, ok := c.cutEnding(columns, sparseIndices); ok && c.isList() {
			indices[start] = c
		}
	}
	paired := map[string]bool{}
	for _, c := range candidates {
		start, isWeights := c.cutEnding(columns, sparseWeights)
		if other, ok := indices[start]; ok && isWeights && c.isList() && c.length == other.length {
			sparse, paired[start] = append(sparse, [2]candidate{c, other}), true
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		start, ok := c.cutEnding(columns, slices.Concat(sparseWeights, sparseIndices))
		return ok && paired[start]
	}), sparse
}

// cutEnding returns the candidate's path in lower case, without one of some endings.
func (c candidate) cutEnding(columns, endings []string) (start string, ok bool) {
	path := strings.ToLower(strings.Join(append([]string{columns[c.column]}, c.names...), "\x00"))
	for _, ending := range endings {
		if start, ok := strings.CutSuffix(path, ending); ok {
			return start, true
		}
	}
	return "", false
}

var errSparse = errors.New("the vectors are sparse, and only dense ones can be read")

func errSparsePair(columns []string, pair [2]candidate) error {
	return fmt.Errorf("%s has %s beside it, so %w",
		pair[0].selector(columns).name, pair[1].selector(columns).name, errSparse)
}

func errSeveralVectors(names []string) error {
	return fmt.Errorf("several columns could be the vector: %s; choose one with --vector-column", list(names))
}

// ErrNoVectors is in the error for a file whose rows have columns, but none that could be their vectors.
var ErrNoVectors = errors.New("no column holds a list of numbers")

func errNoVectors(names []string) error {
	return fmt.Errorf("%w; there are %s; name one with --vector-column", ErrNoVectors, list(names))
}

func (row *Row) setField(name string, value any) {
	if row.Fields == nil {
		row.Fields = map[string]any{}
	}
	row.Fields[name] = value
}
