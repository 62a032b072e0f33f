package text

import (
	"bytes"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsAlphanumeric reports whether r is Alphabetic or a number in Unicode 17, as Rust's char::is_alphanumeric does.
// Unlike unicode.IsLetter, it takes the vowel signs of Indic scripts and Thai as parts of their words.
func IsAlphanumeric(r rune) bool {
	if r < utf8.RuneSelf {
		return uint32(r|0x20)-'a' < 26 || uint32(r)-'0' < 10
	}
	if unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.Is(unicode.Other_Alphabetic, r) {
		return true
	}
	at := sort.Search(len(newAlphanumerics), func(i int) bool { return newAlphanumerics[i][1] >= r })
	return at < len(newAlphanumerics) && newAlphanumerics[at][0] <= r
}

// appendLower applies Unicode's full lower-case mapping, for no language in particular, as Rust's str::to_lowercase
// does. It differs from the mapping of single characters only for İ and for a Σ that ends a word.
func appendLower(dst, word []byte) []byte {
	for i := 0; i < len(word); {
		r, size := utf8.DecodeRune(word[i:])
		switch {
		case r == 'İ':
			dst = append(dst, "i\u0307"...)
		case r == 'Σ' && endsWord(word[:i], word[i+size:]):
			dst = append(dst, "ς"...)
		default:
			dst = utf8.AppendRune(dst, toLower(r))
		}
		i += size
	}
	return dst
}

// toLower is unicode.ToLower in Unicode 17.
func toLower(r rune) rune {
	if r >= firstNewCapital {
		r = newCapitals.ToLower(r)
	}
	return unicode.ToLower(r)
}

// endsWord is Unicode's condition Final_Sigma, on the text around a sigma.
func endsWord(before, after []byte) bool {
	last, _ := utf8.DecodeLastRune(bytes.TrimRightFunc(before, caseIgnorable))
	next, _ := utf8.DecodeRune(bytes.TrimLeftFunc(after, caseIgnorable))
	return cased(last) && !cased(next)
}

func cased(r rune) bool {
	return unicode.In(r, unicode.Ll, unicode.Lu, unicode.Lt, unicode.Other_Lowercase, unicode.Other_Uppercase)
}

func caseIgnorable(r rune) bool {
	const withinWords = "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"
	return unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf, unicode.Lm, unicode.Sk) ||
		strings.ContainsRune(withinWords, r)
}

// The tables below hold what Unicode 17 adds to Unicode 15, the version of Go 1.26.

const firstNewCapital = 0x1C89

var newCapitals = unicode.SpecialCase{
	lowers(firstNewCapital, firstNewCapital, 0x1C8A), lowers(0xA7CB, 0xA7CB, 0x264), lowers(0xA7CC, 0xA7CC, 0xA7CD),
	lowers(0xA7CE, 0xA7CE, 0xA7CF), lowers(0xA7D2, 0xA7D2, 0xA7D3), lowers(0xA7D4, 0xA7D4, 0xA7D5),
	lowers(0xA7DA, 0xA7DA, 0xA7DB), lowers(0xA7DC, 0xA7DC, 0x19B), lowers(0x10D50, 0x10D65, 0x10D70),
	lowers(0x16EA0, 0x16EB8, 0x16EBB),
}

// lowers maps the capitals from first to last to the letters from lower on.
func lowers(first, last, lower rune) unicode.CaseRange {
	r := unicode.CaseRange{Lo: uint32(first), Hi: uint32(last)}
	r.Delta[unicode.LowerCase] = lower - first
	return r
}

// newAlphanumerics are ranges, in order, each with its first and last character.
var newAlphanumerics = [][2]rune{
	{0x363, 0x36F}, {0x88F, 0x88F}, {0x897, 0x897}, {0xC5C, 0xC5C}, {0xCDC, 0xCDC},
	{0x1C89, 0x1C8A}, {0x1DD3, 0x1DE6}, {0xA7CB, 0xA7CF}, {0xA7D2, 0xA7D2}, {0xA7D4, 0xA7D4},
	{0xA7DA, 0xA7DC}, {0xA7F1, 0xA7F1}, {0x105C0, 0x105F3}, {0x10940, 0x10959}, {0x10D40, 0x10D65},
	{0x10D69, 0x10D69}, {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC7}, {0x10EFA, 0x10EFC}, {0x11380, 0x11389},
	{0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113C0}, {0x113C2, 0x113C2},
	{0x113C5, 0x113C5}, {0x113C7, 0x113CA}, {0x113CC, 0x113CD}, {0x113D1, 0x113D1}, {0x113D3, 0x113D3},
	{0x116D0, 0x116E3}, {0x11B60, 0x11B67}, {0x11BC0, 0x11BE0}, {0x11BF0, 0x11BF9}, {0x11DB0, 0x11DDB},
	{0x11DE0, 0x11DE9}, {0x13460, 0x143FA}, {0x16100, 0x1612E}, {0x16130, 0x16139}, {0x16D40, 0x16D6C},
	{0x16D70, 0x16D79}, {0x16EA0, 0x16EB8}, {0x16EBB, 0x16ED3}, {0x16FF2, 0x16FF6}, {0x187F8, 0x187FF},
	{0x18CFF, 0x18CFF}, {0x18D09, 0x18D1E}, {0x18D80, 0x18DF2}, {0x1CCF0, 0x1CCF9}, {0x1E5D0, 0x1E5ED},
	{0x1E5F0, 0x1E5FA}, {0x1E6C0, 0x1E6DE}, {0x1E6E0, 0x1E6F5}, {0x1E6FE, 0x1E6FF}, {0x2B73A, 0x2B73F},
	{0x2CEA2, 0x2CEAD}, {0x2EBF0, 0x2EE5D}, {0x323B0, 0x33479},
}
