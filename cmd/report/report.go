// Package report prints the commands' results, as tables for people and as
// JSON Lines for programs.
package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"
)

// Text escapes whatever in s could drive a terminal or break a line.
func Text(s string) string {
	return escape(s, func(_ rune, raw string) string {
		quoted := strconv.QuoteToASCII(raw)
		return quoted[1 : len(quoted)-1]
	})
}

func escape(s string, as func(r rune, raw string) string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == utf8.RuneError && size == 1 {
			b.WriteString(as(r, s[:size]))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func marshal(v any) (string, error) {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	// encoding/json leaves the C1 controls, which some terminals obey.
	byNumber := func(r rune, _ string) string { return fmt.Sprintf(`\u%04x`, r) }
	return escape(strings.TrimSuffix(b.String(), "\n"), byNumber), err
}

// JSON writes v as one line.
func JSON(out io.Writer, v any) error {
	line, err := marshal(v)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, line+"\n")
	return err
}

// Bytes gives a size in the largest binary unit that it fills.
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGTPE"
	for size >= 1024 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}

// Count gives a number with its noun: "1 row", "2 rows".
func Count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "y"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// A Table aligns rows of cells, escaped as by Text.
type Table struct {
	out  *bufio.Writer
	tabs *tabwriter.Writer
}

// NewTable starts a table, with a header if one is given.
func NewTable(out io.Writer, header ...any) *Table {
	t := &Table{out: bufio.NewWriter(out)}
	t.tabs = tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	if len(header) > 0 {
		t.Row(header...)
	}
	return t
}

// Row adds a row. Cells are formatted as by fmt.Sprint.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Text(fmt.Sprint(cell))
	}
	_, _ = io.WriteString(t.tabs, strings.Join(texts, "\t")+"\n") // t.out keeps the error for Flush
}

// Flush writes the rows added so far. Later rows are aligned afresh.
func (t *Table) Flush() error {
	if err := t.tabs.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

// A Hit is one result of a search.
type Hit struct {
	ID     string         `json:"id"`
	Score  float32        `json:"score"`
	Fields map[string]any `json:"fields,omitzero"`
	Shares any            `json:"shares,omitzero"` // of the score; a table leaves them to the account
}

// A HitPrinter prints the results of one query after another. Set its fields
// before the first Print, and Flush after each batch of queries.
type HitPrinter struct {
	Out    io.Writer
	JSON   bool // a line per query, rather than a table
	Fields bool

	table *Table
}

// Print prints the hits of a query, which is numbered from 0. A table shows
// the query by its label instead, if it has one.
func (p *HitPrinter) Print(query int, label string, hits []Hit) error {
	return p.PrintExplained(query, label, hits, nil)
}

// PrintExplained is Print with an account of the search, unless that is nil. JSON gives it
// as "explain". Otherwise the query gets a table of its own, with the account's text below.
func (p *HitPrinter) PrintExplained(query int, label string, hits []Hit, account fmt.Stringer) error {
	shown := make([]Hit, len(hits))
	for i, hit := range hits {
		if !p.Fields {
			hit.Fields = nil
		} else if hit.Fields == nil {
			hit.Fields = map[string]any{}
		}
		shown[i] = hit
	}
	if p.JSON {
		return JSON(p.Out, struct {
			Query   int          `json:"query"`
			Hits    []Hit        `json:"hits"`
			Explain fmt.Stringer `json:"explain,omitempty"`
		}{query, shown, account})
	}
	if label == "" {
		label = strconv.Itoa(query)
	}
	if err := p.addRows(label, shown); err != nil || account == nil {
		return err
	}
	if err := p.Flush(); err != nil {
		return err
	}
	p.table = nil
	_, err := fmt.Fprintf(p.Out, "  %s\n\n", strings.ReplaceAll(account.String(), "\n", "\n  "))
	return err
}

func (p *HitPrinter) addRows(label string, hits []Hit) error {
	columns := 4
	if p.Fields {
		columns++
	}
	if p.table == nil {
		p.table = NewTable(p.Out, []any{"QUERY", "RANK", "ID", "SCORE", "FIELDS"}[:columns]...)
	}
	if len(hits) == 0 {
		p.table.Row(label, "-", "(no hits)", "-")
	}
	for rank, hit := range hits {
		fields, err := marshal(hit.Fields)
		if err != nil {
			return err
		}
		p.table.Row([]any{label, rank + 1, hit.ID, fmt.Sprintf("%.6g", hit.Score), fields}[:columns]...)
	}
	return nil
}

// Flush writes what Print has held back.
func (p *HitPrinter) Flush() error {
	if p.table == nil {
		return nil
	}
	return p.table.Flush()
}
