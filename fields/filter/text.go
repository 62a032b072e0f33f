package filter

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/segivf/segivf/text"
)

// HasPrefix matches rows with a string at path that starts with prefix.
func HasPrefix(path, prefix string) Filter {
	lo := append([]byte{ClassString}, prefix...)
	hi := bytes.Clone(lo)
	for hi[len(hi)-1] == 0xff {
		hi = hi[:len(hi)-1]
	}
	hi[len(hi)-1]++
	return at(path, Path.Elements, &Node{Op: OpIn, Spans: []Span{{string(lo), string(hi)}}}, nil)
}

// textNode returns a condition on strings. identity tells its test from any other, for the key.
func textNode(test func([]byte) bool, identity ...string) *Node {
	return &Node{Op: OpText, Text: test, Names: identity, cost: costTerms}
}

// Contains matches rows with a string at path that contains part.
func Contains(path, part string) Filter {
	needle := []byte(part)
	test := func(stored []byte) bool { return bytes.Contains(stored, needle) }
	return at(path, Path.Elements, textNode(test, "contains", part), nil)
}

// MatchText matches rows with a string at path that passes test. name tells that test from any other.
func MatchText(path, name string, test func(string) bool) Filter {
	var err error
	if test == nil {
		err = errors.New("the test is nil")
	}
	passes := func(stored []byte) bool { return test(string(stored)) }
	return at(path, Path.Elements, textNode(passes, "test", name), err)
}

// Regexp matches rows with a string at path in which the regular expression finds a match.
func Regexp(path, expr string) Filter {
	re, err := regexp.Compile(expr)
	return at(path, Path.Elements, textNode(re.Match, "regexp", expr), err)
}

// HasPhrase matches rows with a string at path that has the words of phrase one after another, in any case.
// The words are those of the zero [text.Tokenizer]. A phrase with no words matches nothing.
func HasPhrase(path, phrase string) Filter {
	var tokenizer text.Tokenizer
	words := tokenizer.Words(phrase)
	test := func(stored []byte) bool { return tokenizer.HasPhrase(stored, words) }
	n := textNode(test, "phrase", phrase)
	n.Phrase = words
	return at(path, Path.Elements, n, nil)
}

// The ways in which HasWords can match. They have the numbers of the postings' modes.
const (
	AnyWord = iota
	AllWords
	WordsInOrder
)

// HasWords matches rows whose text column has some words, as that column analyses them.
func HasWords(column, words string, mode int) Filter {
	if mode < AnyWord || mode > WordsInOrder {
		return Invalid(fmt.Errorf("filter on %.120q: it takes any of the words, all of them, or a phrase", column))
	}
	return seal(&Node{Op: OpWords, Names: []string{column, words}, Min: mode})
}
