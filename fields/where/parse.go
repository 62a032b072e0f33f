// Package where reads filters that are written as the WHERE clause of SQL. docs/filters.md has the grammar.
package where

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/segivf/segivf/fields/filter"
)

// Parse reads a condition. If it can't, the Filter's error gives the position of the fault, in characters from 1.
// Each ? takes the next of the values. If the only value is a map[string]any, each :name takes its member.
func Parse(source string, values ...any) filter.Filter {
	p := parser{source: source, rest: source, parameters: parametersOf(values)}
	p.advance()
	f := p.disjunction(0)
	if p.next.kind != tokenEnd {
		p.expected("AND, OR or the end")
	}
	if p.used < len(p.ordered) {
		p.fail(p.next, "the condition has %d ?, but got %d values", p.used, len(p.ordered))
	}
	if p.err != nil {
		return filter.Invalid(p.err)
	}
	return f
}

// parser descends recursively. After the first error it sees only the end of the text, and so unwinds.
type parser struct {
	source, rest string
	next         token
	err          error
	parameters
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		position := utf8.RuneCountInString(p.source[:at.offset]) + 1
		p.err = fmt.Errorf("at position %d: %s", position, fmt.Sprintf(format, args...))
	}
	p.next, p.rest = token{}, ""
}

func (p *parser) expected(what string) { p.fail(p.next, "expected %s, found %s", what, p.next) }

// advance returns the next token, and reads the one after it.
func (p *parser) advance() token {
	taken := p.next
	text := strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	var err error
	p.next, p.rest, err = cutToken(text)
	p.next.offset = len(p.source) - len(text)
	if err != nil {
		p.fail(p.next, "%v", err)
	}
	return taken
}

func (p *parser) accept(text string) bool {
	found := p.next.is(text)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) require(text string) {
	if !p.accept(text) {
		p.expected(text)
	}
}

// checked reports f's error, if any, at the token where f starts.
func (p *parser) checked(start token, f filter.Filter) filter.Filter {
	if err := f.Err(); err != nil {
		p.fail(start, "%v", err)
	}
	return f
}

// list reads one or more items with a separator between them.
func list[T any](p *parser, separator string, item func() T) []T {
	items := []T{item()}
	for p.accept(separator) {
		items = append(items, item())
	}
	return items
}

func (p *parser) disjunction(depth int) filter.Filter {
	start := p.next
	factor := func() filter.Filter { return p.factor(depth) }
	conjunction := func() filter.Filter { return filter.And(list(p, "AND", factor)...) }
	return p.checked(start, filter.Or(list(p, "OR", conjunction)...))
}

func (p *parser) factor(depth int) filter.Filter {
	switch start := p.next; {
	case depth > filter.MaxDepth:
		p.fail(start, "nested more than %d deep", filter.MaxDepth)
	case p.accept("NOT"):
		return filter.Not(p.factor(depth + 1))
	case p.accept("("):
		f := p.disjunction(depth + 1)
		p.require(")")
		return f
	case start.kind == tokenWord && !slices.ContainsFunc(reserved, start.is):
		if p.advance().is("id") && p.accept("(") {
			p.require(")")
			return p.idPredicate()
		}
		return p.checked(start, p.predicate(start.text))
	default:
		p.expected("a field name")
	}
	return filter.Filter{}
}

// reserved are the keywords that are a name only in quotes.
var reserved = []string{"AND", "OR", "NULL", "TRUE", "FALSE"}

// predicate reads what follows a path.
func (p *parser) predicate(path string) filter.Filter {
	// As in SQL, a row without the field meets neither a test nor its opposite.
	opposite := func(f filter.Filter) filter.Filter { return filter.And(filter.Exists(path), filter.Not(f)) }
	switch {
	case p.accept("="):
		return filter.Eq(path, p.operand())
	case p.accept("!="), p.accept("<>"):
		return opposite(filter.Eq(path, p.operand()))
	case p.accept(">"):
		return filter.Range(path, filter.Bounds{Gt: p.operand()})
	case p.accept(">="):
		return filter.Range(path, filter.Bounds{Gte: p.operand()})
	case p.accept("<"):
		return filter.Range(path, filter.Bounds{Lt: p.operand()})
	case p.accept("<="):
		return filter.Range(path, filter.Bounds{Lte: p.operand()})
	case p.accept("IS"):
		exists := p.accept("NOT")
		p.require("NULL")
		if exists {
			return filter.Exists(path)
		}
		return filter.Not(filter.Exists(path))
	case p.accept("MATCH"):
		return p.words(path)
	case p.accept("NOT"):
		return opposite(p.keywordTest(path, "IN, BETWEEN, LIKE or ILIKE"))
	default:
		return p.keywordTest(path, "an operator (=, !=, <, <=, >, >=, IN, BETWEEN, LIKE, IS)")
	}
}

// words reads what follows the name of a text column and MATCH.
func (p *parser) words(column string) filter.Filter {
	mode := filter.AllWords
	if p.accept("ANY") {
		mode = filter.AnyWord
	} else if p.accept("PHRASE") {
		mode = filter.WordsInOrder
	}
	words := p.text("ANY, PHRASE or words in single quotes")
	if strings.HasPrefix(column, `"`) {
		if name, rest, err := filter.CutQuoted(column); err == nil && rest == "" {
			column = name
		}
	}
	return filter.HasWords(column, words, mode)
}

// idPredicate reads what follows id(), which stands for the row's id. The parentheses tell it from any field.
func (p *parser) idPredicate() filter.Filter {
	switch {
	case p.accept("="):
		return filter.IDs(p.id())
	case p.accept("!="), p.accept("<>"):
		return filter.Not(filter.IDs(p.id()))
	case p.accept("NOT"):
		return filter.Not(filter.IDs(inList(p, p.id, p.idOf)...))
	case p.next.is("IN"):
		return filter.IDs(inList(p, p.id, p.idOf)...)
	default:
		p.expected("=, !=, IN or NOT IN after id()")
		return filter.Filter{}
	}
}

// id reads an id. Ids are text, so a number stands for its digits as they are written.
func (p *parser) id() string {
	if at := p.next; at.kind == tokenParameter {
		return p.idOf(at, p.parameter())
	}
	if p.next.kind != tokenString && p.next.kind != tokenNumeral {
		p.expected("an id (text goes in single quotes)")
	}
	return p.advance().text
}

// inList reads IN, and then a parameter or items in parentheses. A parameter that is a list gives each of its
// elements to bound.
func inList[T any](p *parser, item func() T, bound func(token, any) T) []T {
	some := func() (items []T) {
		at := p.next
		if at.kind != tokenParameter {
			return []T{item()}
		}
		for _, value := range elementsOf(p.parameter()) {
			items = append(items, bound(at, value))
		}
		return items
	}
	p.require("IN")
	if p.next.kind == tokenParameter {
		return some()
	}
	p.require("(")
	items := slices.Concat(list(p, ",", some)...)
	p.require(")")
	return items
}

// keywordTest reads one of the tests that NOT may precede.
func (p *parser) keywordTest(path, expected string) filter.Filter {
	switch {
	case p.next.is("IN"):
		return filter.In(path, inList(p, p.operand, p.scalarOf)...)
	case p.accept("BETWEEN"):
		first := p.next
		lo := p.value()
		p.require("AND")
		second := p.next
		hi := p.value()
		asTimes := filter.Bounds{Gte: timeOrSelf(first, lo), Lte: timeOrSelf(second, hi)}
		if f := filter.Range(path, asTimes); f.Err() == nil {
			return f
		}
		// Of two strings, only one may look like a time.
		return filter.Range(path, filter.Bounds{Gte: lo, Lte: hi})
	case p.accept("WITHIN"):
		return p.area(path)
	case p.next.is("LIKE"), p.next.is("ILIKE"):
		anyCase := p.advance().is("ILIKE")
		return like(path, p.text("a pattern in single quotes"), anyCase)
	default:
		p.expected(expected)
		return filter.Filter{}
	}
}

const noNull = "nothing compares with NULL: write IS NULL or IS NOT NULL"

var numberPattern = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// text reads a string, or a parameter that is one.
func (p *parser) text(expected string) string {
	at := p.next
	if at.kind == tokenParameter {
		return p.textOf(at, p.parameter())
	}
	if at.kind != tokenString {
		p.expected(expected)
	}
	return p.advance().text
}

// operand reads a value to compare with.
func (p *parser) operand() any {
	at := p.next
	return timeOrSelf(at, p.value())
}

// value reads a parameter, or a literal as a bool, a string, a json.Number or a time.Time.
func (p *parser) value() any {
	switch t := p.next; {
	case t.kind == tokenParameter:
		return p.scalarOf(t, p.parameter())
	case t.kind == tokenString:
		return p.advance().text
	case t.kind == tokenNumeral && numberPattern.MatchString(t.text):
		return json.Number(strings.TrimPrefix(p.advance().text, "+"))
	case t.kind == tokenNumeral:
		return p.time("a number or a date")
	case p.accept("DATE"), p.accept("TIMESTAMP"):
		return p.time("a time such as '2024-05-01 12:00:00'")
	case t.is("TRUE"), t.is("FALSE"):
		return p.advance().is("TRUE")
	case t.is("NULL"):
		p.fail(t, noNull)
	case t.kind == tokenWord:
		p.expected("a value (text goes in single quotes)")
	default:
		p.expected("a value")
	}
	return nil
}

func (p *parser) time(expected string) any {
	t, ok := filter.ParseTime([]byte(p.next.text))
	if !ok {
		p.expected(expected)
	}
	p.advance()
	return t
}

// timeOrSelf turns a literal string that is a time into one, as SQL does beside a column of times.
func timeOrSelf(at token, value any) any {
	if at.kind == tokenString {
		if t, ok := filter.ParseTime([]byte(at.text)); ok {
			return t
		}
	}
	return value
}
