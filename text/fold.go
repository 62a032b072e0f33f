package text

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// plainLetters spells the letters that Unicode does not take apart into a base and an accent.
var plainLetters = map[rune]string{
	'ß': "ss", 'æ': "ae", 'œ': "oe", 'ø': "o", 'đ': "d", 'ð': "d", 'ħ': "h", 'ı': "i", 'ł': "l", 'þ': "th",
	'ς': "σ", 'ё': "е",
	'ـ': "", // only stretches an Arabic word
}

// cedillas are the older spellings of two Romanian letters, which its stemmer expects.
var cedillas = map[rune]rune{'ș': 'ş', 'ț': 'ţ'}

// appendFolded appends a word in compatibility form and lower case, with no accents but on the letters in keep.
func appendFolded(dst, word []byte, keep string) []byte {
	for _, r := range string(norm.NFKC.Bytes(word)) {
		if r == 'I' && strings.ContainsRune(keep, 'ı') {
			r = 'ı'
		}
		r = toLower(r)
		if older, ok := cedillas[r]; ok {
			r = older
		}
		plain, spelled := plainLetters[r]
		switch {
		case r < utf8.RuneSelf || strings.ContainsRune(keep, r):
			dst = utf8.AppendRune(dst, r)
		case spelled:
			dst = append(dst, plain...)
		case isAccent(r) || isInvisible(r):
		case unicode.In(r, unicode.Latin, unicode.Greek, unicode.Arabic):
			base, _ := utf8.DecodeRuneInString(norm.NFD.String(string(r)))
			dst = append(dst, cmp.Or(plainLetters[base], string(base))...)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// isAccent reports whether r is a mark that writers often leave out: an accent, or a Hebrew or Arabic vowel.
func isAccent(r rune) bool { return r >= 0x300 && r < 0x700 && unicode.Is(unicode.Mn, r) }

// isInvisible reports whether r only says how text is shown, as a soft hyphen, a joiner, a mark of direction and a
// variation selector do. By Unicode's rule WB4, none of those ends a word but the space of no width.
func isInvisible(r rune) bool {
	const zeroWidthSpace = 0x200B
	return r != zeroWidthSpace && unicode.In(r, unicode.Cf, unicode.Variation_Selector)
}

// isLetter is IsAlphanumeric, and takes the Kangxi radicals too. Text from a PDF often has one in place of the Chinese
// character that looks the same, which is its compatibility form.
func isLetter(r rune) bool { return IsAlphanumeric(r) || r >= 0x2F00 && r <= 0x2FD5 }

// isMark reports whether r belongs to the character before it.
func isMark(r rune) bool {
	koreanVowelOrFinal := r >= 0x1160 && r <= 0x11FF
	narrowVoicing := r == 0xFF9E || r == 0xFF9F
	return r >= utf8.RuneSelf && (unicode.IsMark(r) || isInvisible(r) || koreanVowelOrFinal || narrowVoicing)
}

// isUnspaced reports whether r is a letter of a script in which spaces do not mark off each word.
func isUnspaced(r rune) bool {
	const firstThai, longVowel, narrowLongVowel = 0xE00, 'ー', 'ｰ'
	if r < firstThai || unicode.IsDigit(r) {
		return false
	}
	return r == longVowel || r == narrowLongVowel || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana,
		unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan, unicode.Yi)
}
