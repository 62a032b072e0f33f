package qdrant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/segivf/segivf"
)

// textRules say how a field's text splits into tokens. The zero value gives lower-case words.
type textRules struct {
	Tokenizer string `json:"tokenizer,omitzero"`
	Lowercase *bool  `json:"lowercase,omitzero"`
	Shortest  int    `json:"min_token_len,omitzero"`
	Longest   int    `json:"max_token_len,omitzero"`
}

const maxText = 64 << 10

func (r textRules) lowers() bool { return r.Lowercase == nil || *r.Lowercase }

func (r textRules) tokens(text string) []string {
	if r.lowers() {
		text = strings.ToLower(text)
	}
	separates := func(c rune) bool { return !alphanumeric(c) }
	if r.Tokenizer == "whitespace" {
		separates = unicode.IsSpace
	}
	tokens := strings.FieldsFunc(text, separates)
	if r.Tokenizer == "prefix" && r.Longest > 0 {
		for i, token := range tokens {
			if runes := []rune(token); len(runes) > r.Longest {
				tokens[i] = string(runes[:r.Longest])
			}
		}
	}
	return slices.DeleteFunc(tokens, func(token string) bool {
		n := utf8.RuneCountInString(token)
		return n < r.Shortest || r.Longest > 0 && n > r.Longest
	})
}

// finds reports whether a token of the query matches one of the stored text.
func (r textRules) finds(query, stored string) bool {
	return stored == query || r.Tokenizer == "prefix" && strings.HasPrefix(stored, query)
}

// text compiles a match of text, text_any or phrase.
func (c *compiler) text(m *match, path string, index FieldSchema) segivf.Filter {
	query := *cmp.Or(m.Text, m.TextAny, m.Phrase)
	if len(query) > maxText {
		return c.fail(outOfBounds("a text to match has %d bytes, but the limit is %d", len(query), maxText))
	}
	rules := index.textRules
	words := rules.tokens(query)
	if !c.grow(len(words)) || len(words) == 0 {
		return segivf.Or()
	}
	if m.Phrase != nil {
		return rules.phrase(path, words)
	}
	each := make([]segivf.Filter, len(words))
	for i := range words {
		each[i] = rules.phrase(path, words[i:i+1])
	}
	if m.TextAny != nil {
		return segivf.Or(each...)
	}
	// An index pools the words of a list's strings. Without one, a single string must have them all.
	if index.Type != "text" && len(words) > 1 {
		each = append(each, rules.test(path, "all", words, func(stored []string) bool {
			return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(stored, word) })
		}))
	}
	return segivf.And(each...)
}

// phrase matches text that has the words one after another.
func (r textRules) phrase(path string, words []string) segivf.Filter {
	if cmp.Or(r.Tokenizer, "word") == "word" && r.lowers() && r.Shortest <= 1 && r.Longest == 0 {
		return segivf.HasPhrase(path, strings.Join(words, " "))
	}
	return r.test(path, "phrase", words, func(stored []string) bool {
		for ; len(stored) >= len(words); stored = stored[1:] {
			if slices.EqualFunc(words, stored[:len(words)], r.finds) {
				return true
			}
		}
		return false
	})
}

func (r textRules) test(path, kind string, words []string, passes func(stored []string) bool) segivf.Filter {
	name := fmt.Sprintf("qdrant %s %q %s %t %d %d", kind, words, r.Tokenizer, r.lowers(), r.Shortest, r.Longest)
	return segivf.MatchText(path, name, func(text string) bool { return passes(r.tokens(text)) })
}
