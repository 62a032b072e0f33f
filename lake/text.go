package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/segivf/segivf/parquetfile"
	"github.com/segivf/segivf/text"
)

// textInfix lies between a column's key and a language in the name of a text index.
const textInfix = "-text-"

const defaultLanguage = "english"

func (t *Table) ofText(ctx context.Context, g target, column, language string) (*target, error) {
	c, err := g.schema.Column(ctx, column)
	if err != nil {
		return nil, err
	}
	if c.As.Kind != parquetfile.String {
		return nil, fmt.Errorf("column %q of table %s has the type %s, and texts are strings or lists of them",
			column, t.info.Name, c.Type)
	}
	if language == "" {
		unindexed := func(name string) bool { return g.pointers[c.Key+textInfix+name] == nil }
		indexed := slices.DeleteFunc(slices.Clone(text.Analyzers()), unindexed)
		if len(indexed) > 1 {
			return nil, fmt.Errorf("column %q has indexes for the languages %v: choose one", column, indexed)
		}
		language = append(indexed, defaultLanguage)[0]
	}
	g.column, g.language = c, strings.ToLower(language)
	if !slices.Contains(text.Analyzers(), g.language) {
		return nil, fmt.Errorf("the language %q is none of %s", language, strings.Join(text.Analyzers(), ", "))
	}
	g.index = c.Key + textInfix + g.language
	return &g, nil
}

// toIndex returns the target of a build.
func (t *Table) toIndex(ctx context.Context, o IndexOptions) (*target, error) {
	switch {
	case o.Kind != KindText && o.Language != "":
		return nil, errors.New("only a text index has a language")
	case o.Kind != KindText:
		return t.target(ctx, o.Column, o.Snapshot, o.Metric)
	case o.Metric != 0 || o.Precision != 0 || o.Coarse != 0:
		return nil, errors.New("a text index has no metric, precision or coarse code")
	}
	g, err := t.at(ctx, o.Snapshot)
	if err != nil {
		return nil, err
	}
	return t.ofText(ctx, g, o.Column, o.Language)
}

// variant says which of a column's indexes is meant, for messages.
func (g *target) variant() string { return cmp.Or(g.language, g.metric.String()) }
