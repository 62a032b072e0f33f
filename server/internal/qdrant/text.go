package qdrant

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
	"github.com/segivf/segivf/text"
)

const (
	maxText = 64 << 10
	// What a tokenizer's stop words take, in bytes: one of them, and a language's list.
	stopWordCost, stopListCost = 200, 100 << 10
)

// splitter is the tokenizer of one field, with a name that tells it from any that splits in another way.
type splitter struct {
	text.Tokenizer
	name uint64
}

// splitter returns the tokenizer for a key, which it makes once for each filter.
func (c *compiler) splitter(key string) *splitter {
	if s := c.splitters[key]; s != nil {
		return s
	}
	rules := c.indexes[key].TextRules
	if stop := rules.Stopwords; stop != nil {
		c.fail(c.spend(stopWordCost*len(stop.Custom) + stopListCost*(1+len(stop.Languages))))
	}
	tokenizer, err := rules.Words()
	c.fail(err)
	described, err := json.Marshal(rules)
	c.fail(err)
	if c.splitters == nil {
		c.splitters = map[string]*splitter{}
	}
	c.splitters[key] = &splitter{tokenizer, xxhash.Sum64(described)}
	return c.splitters[key]
}

// text compiles a match of text, text_any or phrase.
func (c *compiler) text(m *match, key, within service.Path) segivf.Filter {
	query := *cmp.Or(m.Text, m.TextAny, m.Phrase)
	if len(query) > maxText {
		return c.fail(outOfBounds("a text to match has %d bytes, but the limit is %d", len(query), maxText))
	}
	path, field := key.Engine(), slices.Concat(within, key).String()
	s := c.splitter(field)
	words := s.Words(query)
	if !c.grow(len(words)) || len(words) == 0 {
		return segivf.Or()
	}
	if m.Phrase != nil {
		return s.hasPhrases(path, words)
	}
	parts := s.Parts(query)
	switch {
	case m.TextAny != nil:
		has := s.AnyPart(parts)
		name := fmt.Sprintf("qdrant %x any %q", s.name, parts)
		return segivf.MatchText(path, name, func(stored string) bool { return has([]byte(stored)) })
	case c.indexes[field].Type == "text": // an index pools the words of a list's strings
		each := make([]segivf.Filter, len(parts))
		for i, part := range parts {
			each[i] = s.hasPhrases(path, part)
		}
		return segivf.And(each...)
	}
	return s.hasPhrases(path, parts...)
}

// hasPhrases matches points with one string at path that has all the phrases.
func (s *splitter) hasPhrases(path string, phrases ...[]string) segivf.Filter {
	return segivf.MatchText(path, fmt.Sprintf("qdrant %x %q", s.name, phrases), func(stored string) bool {
		for _, words := range phrases {
			if !s.HasPhrase([]byte(stored), words) {
				return false
			}
		}
		return true
	})
}
