package filter

import (
	"bytes"
	"errors"
	"regexp"
	"unicode"
	"unicode/utf8"
)

// HasPrefix matches rows with a string at path that starts with prefix.
func HasPrefix(path, prefix string) Filter {
	lo := append([]byte{ClassString}, prefix...)
	hi := bytes.Clone(lo)
	for hi[len(hi)-1] == 0xff {
		hi = hi[:len(hi)-1]
	}
	hi[len(hi)-1]++
	return at(path, Path.elements, &Node{Op: OpIn, Spans: []Span{{string(lo), string(hi)}}}, nil)
}

// textNode returns a condition on strings. identity tells its test from any other, for the key.
func textNode(test func([]byte) bool, identity ...string) *Node {
	return &Node{Op: OpText, Text: test, Names: identity, cost: costTerms}
}

// Contains matches rows with a string at path that contains part.
func Contains(path, part string) Filter {
	needle := []byte(part)
	test := func(text []byte) bool { return bytes.Contains(text, needle) }
	return at(path, Path.elements, textNode(test, "contains", part), nil)
}

// MatchText matches rows with a string at path that passes test. name tells that test from any other.
func MatchText(path, name string, test func(string) bool) Filter {
	var err error
	if test == nil {
		err = errors.New("the test is nil")
	}
	return at(path, Path.elements, textNode(func(text []byte) bool { return test(string(text)) }, "test", name), err)
}

// Regexp matches rows with a string at path in which the regular expression finds a match.
func Regexp(path, expr string) Filter {
	re, err := regexp.Compile(expr)
	return at(path, Path.elements, textNode(re.Match, "regexp", expr), err)
}

// HasPhrase matches rows with a string at path that has the words of phrase one after another, in any case.
// A word is a run of letters and digits. A phrase with no words matches nothing.
func HasPhrase(path, phrase string) Filter {
	var words [][]byte
	for word, rest := nextWord([]byte(phrase)); len(word) > 0; word, rest = nextWord(rest) {
		words = append(words, word)
	}
	test := func(text []byte) bool {
		for word, rest := nextWord(text); len(word) > 0 && len(words) > 0; word, rest = nextWord(rest) {
			if bytes.EqualFold(word, words[0]) && startsWithWords(rest, words[1:]) {
				return true
			}
		}
		return false
	}
	return at(path, Path.elements, textNode(test, "phrase", phrase), nil)
}

func startsWithWords(text []byte, words [][]byte) bool {
	for _, want := range words {
		var word []byte
		if word, text = nextWord(text); !bytes.EqualFold(word, want) {
			return false
		}
	}
	return true
}

// nextWord splits off the first word of text, which is empty if there is none.
func nextWord(text []byte) (word, rest []byte) {
	text = text[runLength(text, false):]
	end := runLength(text, true)
	return text[:end], text[end:]
}

// runLength measures the run of word characters, or of other characters, that starts text.
func runLength(text []byte, ofWord bool) int {
	for i := 0; i < len(text); {
		c, size := text[i], 1
		inWord := (c|0x20)-'a' < 26 || c-'0' < 10
		if c >= utf8.RuneSelf {
			var r rune
			r, size = utf8.DecodeRune(text[i:])
			inWord = unicode.IsLetter(r) || unicode.IsNumber(r)
		}
		if inWord != ofWord {
			return i
		}
		i += size
	}
	return len(text)
}
