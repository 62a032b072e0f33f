package where

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/segivf/segivf/fields/filter"
)

type tokenKind uint8

const (
	tokenEnd       tokenKind = iota
	tokenWord                // a keyword or a path
	tokenString              // in single quotes
	tokenNumeral             // a number, or a date without quotes
	tokenSymbol              // an operator or punctuation
	tokenParameter           // ? or :name
)

type token struct {
	kind   tokenKind
	text   string // as written, but a string has lost its quotes
	offset int
}

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end"
	case tokenString:
		return fmt.Sprintf("the string %.40q", t.text)
	default:
		return fmt.Sprintf("%.40q", t.text)
	}
}

// is reports whether t is the symbol or, in any case, the keyword.
func (t token) is(text string) bool { return t.kind != tokenString && strings.EqualFold(t.text, text) }

// operatorChars are read as one run, so that "=>" is one unknown operator and not two known ones.
const operatorChars = "=<>!~&|"

// cutToken splits off the token that starts s, which has no leading space.
func cutToken(s string) (t token, rest string, err error) {
	first, size := utf8.DecodeRuneInString(s)
	switch {
	case s == "":
		return token{}, "", nil
	case first == '\'':
		text, rest, err := filter.CutQuoted(s)
		return token{kind: tokenString, text: text}, rest, err
	case unicode.IsDigit(first), strings.ContainsRune("+-.", first):
		t.kind = tokenNumeral
		rest = strings.TrimLeftFunc(s, func(r rune) bool { return inName(r) || strings.ContainsRune("+-.:", r) })
	case inName(first), first == '"':
		t.kind = tokenWord
		rest, err = skipPath(s)
	case first == '?':
		t.kind, rest = tokenParameter, s[size:]
	case first == ':' && strings.IndexFunc(s, inName) == size:
		t.kind, rest = tokenParameter, strings.TrimLeftFunc(s[size:], inName)
	case strings.ContainsRune(operatorChars, first):
		t.kind, rest = tokenSymbol, strings.TrimLeft(s, operatorChars)
	default:
		t.kind, rest = tokenSymbol, s[size:]
	}
	t.text = s[:len(s)-len(rest)]
	return t, rest, err
}

func inName(r rune) bool {
	return r == '_' || r == '$' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark)
}

// skipPath finds only where a path ends. Its grammar is filter.ParsePath's.
func skipPath(s string) (rest string, err error) {
	for err == nil {
		s = strings.TrimLeftFunc(s, func(r rune) bool { return inName(r) || strings.ContainsRune(".[]", r) })
		if !strings.HasPrefix(s, `"`) {
			break
		}
		_, s, err = filter.CutQuoted(s)
	}
	return s, err
}
