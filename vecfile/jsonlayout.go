package vecfile

import (
	"fmt"
	"slices"
	"strings"
)

// A jsonLayout says where the rows are within each of a file's documents.
type jsonLayout struct {
	rows    route    // empty if each document is a row
	beside  []route  // other columns, with a value for each row
	tuples  bool     // a row is an array of cells
	labels  []string // of those cells, if the file has any
	idNames []string // names of ids, beyond the usual ones
}

// A planner finds the layout from the outline of the first document.
type planner struct {
	src   *source
	root  *outline
	alone func() bool // whether no other document follows, which on a pipe means waiting for it
}

// hasID reports whether an object has an id of its own.
func (p planner) hasID(o *outline) bool {
	ids := []*outline{o.member("id"), o.member("_id")}
	if names := memberNames(p.src.IDColumn); names != nil {
		ids = append(ids, o.member(names...))
	}
	return slices.ContainsFunc(ids, func(id *outline) bool { return id != nil && (id.kind == '"' || id.kind == '0') })
}

// routes returns the ways from o to vectors. With keyed, an object may be a row under each key.
func (p planner) routes(above route, o *outline, keyed bool) (found []route) {
	if o.holds != holdsUnknown {
		return []route{slices.Clone(above)}
	}
	keyed = keyed && o.kind == '{' && !p.hasID(o)
	for _, part := range o.parts {
		r := append(slices.Clip(above), hop{o, part, o.kind == '['})
		if part == o.parts[0] && keyed && p.isKeyed(r) {
			r[len(above)].all = true
			return p.routes(r, part, false)
		}
		found = append(found, p.routes(r, part, keyed)...)
	}
	return found
}

// isKeyed reports whether the route's last hop is from an object that holds a row under each key, and
// not one row's several vectors.
func (p planner) isKeyed(r route) bool {
	o, first := r[len(r)-1].from, r[len(r)-1].to
	if !o.membersAreAlike() {
		return false
	}
	r = append(slices.Clone(r[:len(r)-1]), hop{o, first, true})
	columns, _ := r.columnsBeside()
	return (len(columns) > 0 || first.name == "0" || p.hasID(first) || o.n > 2 && !r.namesOneVector()) && p.alone()
}

// namesOneVector reports whether the route ends in a member such as "embedding", rather than "embeddings".
func (r route) namesOneVector() bool {
	return endsInVectorWord(r.lastName()) && !strings.HasSuffix(r.lastName(), "s")
}

// rowDepth returns how many hops lead to the rows: the innermost things that have ids, or else that are several.
func (p planner) rowDepth(r route) int {
	several := 0
	for depth := len(r); depth > 0; depth-- {
		h := r[depth-1]
		if !h.all {
			continue
		}
		columns, _ := r[:depth].columnsBeside()
		switch {
		case h.from.kind == '{' || p.hasID(h.to) || slices.ContainsFunc(columns, p.isIDs):
			return depth
		case several > 0:
		case depth == 1, h.from.n > 1 && (len(columns) > 0 || !r[:depth].namesOneVector() || h.to.kind == '{'):
			several = depth
		}
	}
	// A service gives its whole reply an id, but a file of many documents with ids is a file of rows.
	if several > 0 && p.hasID(p.root) && !p.alone() {
		return 0
	}
	return several
}

func (p planner) isIDs(column route) bool {
	return isNamed(column.lastName(), idListNames) || column.lastName() == p.src.IDColumn
}

// named returns the routes that --vector-column names, from the document or from within a row.
func (p planner) named(routes []route) []route {
	wanted := memberNames(p.src.VectorColumn)
	return slices.DeleteFunc(routes, func(r route) bool {
		names := r.names()
		return wanted == nil || !slices.EqualFunc(names[max(len(names)-len(wanted), 0):], wanted, strings.EqualFold)
	})
}

// rowsOf returns the part of a route that leads to the rows. Brackets in --vector-column overrule the guess.
func (p planner) rowsOf(r route) route {
	depth, option := len(r), p.src.VectorColumn
	switch {
	case strings.Contains(option, "[]"):
		for depth > 0 && !r[depth-1].all {
			depth--
		}
		return r[:depth]
	case strings.Contains(option, "["):
		for depth > 0 && len(r[depth:].names()) < len(memberNames(option)) {
			depth--
		}
	}
	return r[:p.rowDepth(r[:depth])]
}

// likelihood ranks the routes as chooseVector ranks a row's columns.
func (p planner) likelihood(r, rows route) rank {
	switch hasFloats := r.end(p.root).holds == holdsFloats; {
	case slices.ContainsFunc(r.names(), vectorWord.MatchString), hasFloats && p.hasID(rows.end(p.root)):
		return rankNamed
	case hasFloats:
		return rankFloats
	}
	return rankIntegers
}

// findRows returns the route to the rows that hold the likeliest vectors.
func (p planner) findRows() (route, error) {
	routes := p.named(p.routes(nil, p.root, false))
	if len(routes) == 0 {
		routes = p.routes(nil, p.root, true)
		if named := p.named(slices.Clone(routes)); len(named) > 0 {
			routes = named
		}
	}
	var best route
	var rivals []string
	top := rankNone
	for _, r := range routes {
		rows := p.rowsOf(r)
		shared := min(len(rows), len(best))
		switch likelihood, name := p.likelihood(r, rows), pathText(r.names()...); {
		case likelihood > top:
			best, top, rivals = rows, likelihood, []string{name}
		case likelihood < top:
		case slices.Equal(rows[:shared], best[:shared]): // both lie in the outer row, whose reader chooses
			best = best[:shared]
		default:
			rivals = append(rivals, name)
		}
	}
	if len(rivals) > 1 {
		return nil, errSeveralVectors(rivals)
	}
	return best, nil
}

func (p planner) layout() (l jsonLayout, err error) {
	header, data := p.root.member("columns"), p.root.member("data")
	switch {
	case p.root.kind == '[' && p.root.n == 0 && p.alone():
		return jsonLayout{rows: route{{p.root, p.root, true}}}, nil
	case header != nil && header.labels != nil && data != nil && len(data.parts) == 1 && data.parts[0].kind == '[':
		return splitLayout(route{{from: p.root, to: data}, {data, data.parts[0], true}}, header.labels), nil
	}
	l.rows, err = p.rowsOrTextRows()
	row := l.rows.end(p.root)
	beside, others := l.rows.columnsBeside()
	l.tuples = row.tuple
	switch {
	case p.hasID(row):
		for _, column := range beside {
			others = append(others, column.lastName())
		}
	case len(beside) > 0:
		l.beside, l.idNames = beside, idListNames
	case row.tuple && (len(row.parts) == 0 || row.parts[0].kind == '"'):
		l.idNames = []string{"1"}
	}
	if len(others) > 0 {
		p.src.warn("took the rows from %s, and left out %s", pathText(l.rows.names()...), list(others))
	}
	return l, err
}

// splitLayout is that of pandas' orient="split", whose rows are vectors, or cells under the labels.
func splitLayout(rows route, labels []string) jsonLayout {
	hasID := slices.ContainsFunc(labels, func(label string) bool { return isNamed(label, idNames) })
	row := rows[1].to
	beside, _ := rows.columnsBeside()
	return jsonLayout{
		rows:    rows,
		beside:  slices.DeleteFunc(beside, func(column route) bool { return hasID || column.lastName() != "index" }),
		tuples:  hasID || row.tuple || row.holds == holdsUnknown,
		labels:  labels,
		idNames: []string{"index"},
	}
}

// isKeyed reports whether the rows are the members of an object.
func (l jsonLayout) isKeyed() bool { return len(l.rows) > 0 && l.rows[len(l.rows)-1].from.kind == '{' }

// within returns an option's path from the row, if it was given from further out.
func (l jsonLayout) within(option string) string {
	plain := strings.ReplaceAll(strings.TrimPrefix(option, "$."), "[]", "")
	for names := l.rows.names(); len(names) > 0; names = names[1:] {
		if plain == pathText(names...) {
			return l.rows.lastName()
		}
		if rest, ok := strings.CutPrefix(plain, pathText(names...)+"."); ok {
			return rest
		}
	}
	return option
}

// describe writes the way to the rows before the name of a column.
func (l jsonLayout) describe(name string) string {
	if names := l.rows.names(); len(names) > 0 && l.rows[len(l.rows)-1].to.kind == '{' {
		return fmt.Sprintf("%s[].%s", pathText(names...), name)
	}
	return name
}
