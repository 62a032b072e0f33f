// Package text splits text into words. An Analyzer gives the terms that text columns rank by. A Tokenizer serves
// text filters, and splits exactly as Qdrant's word, whitespace and prefix tokenizers do.
package text

import (
	"bytes"
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
)

// Tokenizer says how text splits into words. The zero value gives runs of alphanumeric characters, in lower case.
//
// A text is split first, and each word is then folded, lowered, checked against the stop words, stemmed and measured.
// The order matters, since the lower case of İ is two characters, of which the second is not alphanumeric.
type Tokenizer struct {
	// Whitespace ends words only at white space.
	Whitespace bool
	// Characters makes a word of each character of the scripts that have no spaces, whatever MinLen says.
	Characters bool
	// Fold spells accented letters, ligatures and the like in ASCII.
	Fold bool
	// KeepCase leaves words as they are written.
	KeepCase bool
	// Prefix lets the last word of a phrase match any word that starts with it.
	Prefix bool
	// MinLen and MaxLen, if not 0, drop words with fewer or more characters. With Prefix, a long word is cut instead.
	MinLen, MaxLen int

	stop map[string]bool
	stem func(*snowballstem.Env) bool
}

// Words returns the words of text, in order. With Prefix it keeps stop words, which may be the starts of others.
func (t Tokenizer) Words(text string) (words []string) {
	if t.Prefix {
		t.stop = nil
	}
	for word, rest := t.next(nil, []byte(text)); word != nil; word, rest = t.next(nil, rest) {
		words = append(words, string(word))
	}
	return words
}

// Parts returns the phrases that stand for the words of text: each word alone, but with Characters each two that
// are written side by side, since no dictionary says where their words end.
func (t Tokenizer) Parts(text string) (parts [][]string) {
	for len(text) > 0 {
		first, _ := utf8.DecodeRuneInString(text)
		unspaced := t.standsAlone(first)
		rest := strings.TrimLeftFunc(text, func(r rune) bool { return t.standsAlone(r) == unspaced })
		words := t.Words(text[:len(text)-len(rest)])
		size := 1
		if unspaced && len(words) > 1 {
			size = 2
		}
		for i := 0; i+size <= len(words); i++ {
			parts = append(parts, words[i:i+size])
		}
		text = rest
	}
	return parts
}

// standsAlone reports whether r is a word by itself.
func (t *Tokenizer) standsAlone(r rune) bool {
	return t.Characters && isUnspaced(r) && IsAlphanumeric(r)
}

// wordRoom is the length, in bytes, up to which HasPhrase lowers a word without allocating.
const wordRoom = 128

// HasPhrase reports whether text has the words, which come from Words, one after another. Of none, it is false.
func (t Tokenizer) HasPhrase(text []byte, words []string) bool {
	var room [wordRoom]byte
	for len(text) > 0 && len(words) > 0 {
		rest, matched := text, 0
		for ; matched < len(words); matched++ {
			var word []byte
			word, rest = t.next(room[:0], rest)
			if matched == 0 {
				text = rest
			}
			if t.Prefix && matched == len(words)-1 {
				word = word[:min(len(word), len(words[matched]))]
			}
			if string(word) != words[matched] {
				break
			}
		}
		if matched == len(words) {
			return true
		}
	}
	return false
}

// AnyPart returns a test of whether a text has any of the phrases, which come from Parts. It splits the text once,
// however many they are.
func (t Tokenizer) AnyPart(parts [][]string) func(text []byte) bool {
	before := map[string][]string{} // by a part's last word: the word before it, or "" if it has none
	longest := 0
	for _, part := range parts {
		last := part[len(part)-1]
		before[last], longest = append(before[last], strings.Join(part[:len(part)-1], "")), max(longest, len(last))
	}
	return func(text []byte) bool {
		var room, previousRoom [wordRoom]byte
		previous := previousRoom[:0]
		for word, rest := t.next(room[:0], text); word != nil; word, rest = t.next(room[:0], rest) {
			shortest := len(word)
			if t.Prefix {
				shortest = 1
			}
			for end := shortest; end <= min(len(word), longest); end++ {
				for _, first := range before[string(word[:end])] {
					if first == "" || first == string(previous) {
						return true
					}
				}
			}
			previous = append(previous[:0], word...)
		}
		return false
	}
}

// next splits off the first word of text, which is nil if there is none. The word may lie in text or in room.
func (t *Tokenizer) next(room, text []byte) (word, rest []byte) {
	for {
		text = text[t.run(text, false):]
		if len(text) == 0 {
			return nil, nil
		}
		end := t.run(text, true)
		first, _ := utf8.DecodeRune(text)
		word, text = t.normalise(room, text[:end]), text[end:]
		switch {
		case t.stop[string(word)]:
			continue
		case t.standsAlone(first):
			return word, text
		case t.stem != nil:
			word = t.stemOf(word)
		}
		if t.Prefix && t.MaxLen > 0 {
			word = firstRunes(word, t.MaxLen)
		}
		tooShort := t.MinLen > 1 && utf8.RuneCount(word) < t.MinLen
		if !tooShort && (t.MaxLen == 0 || utf8.RuneCount(word) <= t.MaxLen) {
			return word, text
		}
	}
}

// run measures the run of word characters, or of other characters, that starts text.
func (t *Tokenizer) run(text []byte, ofWord bool) int {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		var inWord bool
		if t.Whitespace {
			inWord = !unicode.IsSpace(r)
		} else {
			inWord = IsAlphanumeric(r)
		}
		if inWord != ofWord {
			return i
		}
		if t.standsAlone(r) {
			return cmp.Or(i, size)
		}
		i += size
	}
	return len(text)
}

func firstRunes(word []byte, n int) []byte {
	rest := bytes.TrimLeftFunc(word, func(rune) bool {
		n--
		return n >= 0
	})
	return word[:len(word)-len(rest)]
}

// HasJoiningMarks reports whether text has a character that ends a Tokenizer's word, and not an Analyzer's.
func HasJoiningMarks(text []byte) bool {
	for i := 0; i < len(text); i++ {
		if text[i] < utf8.RuneSelf {
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if isMark(r) && !IsAlphanumeric(r) {
			return true
		}
		i += size - 1
	}
	return false
}
