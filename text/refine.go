package text

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"golang.org/x/text/unicode/norm"

	"github.com/segivf/segivf/internal/errs"
)

// AddStopWords makes t drop these words. Call it once KeepCase and Fold are set, and before t is copied.
func (t *Tokenizer) AddStopWords(words ...string) {
	if t.stop == nil {
		t.stop = map[string]bool{}
	}
	for _, word := range words {
		t.stop[string(t.normalise(nil, []byte(word)))] = true
	}
}

// StopWords returns the words that a language's Analyzer drops.
func StopWords(language string) ([]string, error) {
	list, err := stopLists.ReadFile("stop/" + language + ".txt")
	if err != nil {
		return nil, errs.Invalid("there are no stop words for the language %.40q", language)
	}
	return strings.Fields(string(list)), nil
}

// SetStemmer makes t stem its words as those of a language.
func (t *Tokenizer) SetStemmer(language string) error {
	a := analyzers[language]
	if a == nil || a.stem == nil {
		stemmed := slices.DeleteFunc(Analyzers(), func(name string) bool { return name == Neutral })
		return errs.Invalid("there is no stemmer for %.40q: use one of %s", language, strings.Join(stemmed, ", "))
	}
	t.stem = a.stem
	return nil
}

// normalise folds and lowers a word, as t says. The result may lie in word or in room.
func (t *Tokenizer) normalise(room, word []byte) []byte {
	if t.Fold && utf8.RuneCount(word) < len(word) {
		word = appendASCII(nil, word)
	}
	if t.KeepCase {
		return word
	}
	return appendLower(room, word)
}

func (t *Tokenizer) stemOf(word []byte) []byte {
	env := snowballstem.NewEnv(string(word))
	t.stem(env)
	if env.Current() == "" {
		return word
	}
	return []byte(env.Current())
}

// appendASCII appends a word with each character that is a form of ASCII ones spelled as those, in the same case.
func appendASCII(dst, word []byte) []byte {
	for _, r := range string(word) {
		plain, spelled := plainLetters[unicode.ToLower(r)]
		if !spelled {
			plain = strings.TrimRightFunc(norm.NFKD.String(string(r)), isAccent)
		} else if unicode.IsUpper(r) {
			plain = strings.ToUpper(plain)
		}
		if plain == "" || utf8.RuneCountInString(plain) < len(plain) {
			plain = string(r)
		}
		dst = append(dst, plain...)
	}
	return dst
}
