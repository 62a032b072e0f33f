package text

import "unicode/utf8"

// MaxTermBytes bounds a term. A longer one is cut, in texts and in queries alike, so it can still be found.
const MaxTermBytes = 128

// Token is one occurrence of a term.
type Token struct {
	Term       []byte
	Kind       TokenKind
	Position   int // counts words from 0; a Whole or a Pair has that of its last part
	Start, End int // in bytes of the text
	Joins      int // between the parts of a Whole
}

// TokenKind says what a token stands for.
type TokenKind uint8

const (
	// Word is a word, or a character of an unspaced script that stands alone.
	Word TokenKind = iota
	// Whole is an identifier, such as v1.2.3, whose parts are also words. It is not stemmed.
	Whole
	// Character is one of a run in an unspaced script. It is indexed for the sake of one-character queries.
	Character
	// Pair is two characters in a row, in an unspaced script.
	Pair
)

// maxStems bounds a scanner's cache of stems, which saves most of the stemmer's time for about 4 MB.
const maxStems = 1 << 16

// joinLevels is the number of strengths with which a character can join two words into an identifier.
const joinLevels = 4

// joiners gives those strengths, from 1 for the tightest. So "/srv/app-v1.2" holds "v1.2", "app-v1.2" and all of it.
var joiners = [256]uint8{'_': 1, '.': 2, '-': 3, '/': 4, '\\': 4, ':': 4, '@': 4}

// lowerASCII has the lower case of each ASCII letter and digit, and 0 for other bytes.
var lowerASCII = func() (table [256]byte) {
	for _, c := range []byte("0123456789abcdefghijklmnopqrstuvwxyz") {
		table[c] = c
		if c >= 'a' {
			table[c-'a'+'A'] = c
		}
	}
	return table
}()

// scanner is the state of one call of Scan.
type scanner struct {
	*Analyzer
	text     []byte
	visit    func(*Token)
	position int
	token    Token
	term     []byte
	stems    map[string]string
}

func (s *scanner) scan() {
	text := s.text
	for at := 0; at < len(text); {
		switch c := text[at]; {
		case lowerASCII[c] != 0:
			at = s.words(at)
		case c < utf8.RuneSelf:
			at++
		case s.startsWord(at):
			at = s.words(at)
		default:
			r, size := utf8.DecodeRune(text[at:])
			if isLetter(r) && !isMark(r) {
				at = s.characters(at)
			} else {
				at += size
			}
		}
	}
}

// startsWord reports whether a letter or digit of a spaced script lies at an offset.
func (s *scanner) startsWord(at int) bool {
	r, _ := utf8.DecodeRune(s.text[at:])
	return IsAlphanumeric(r) && !isMark(r) && !isUnspaced(r)
}

// words reads the word at an offset and those that are joined to it, and returns where they end.
func (s *scanner) words(start int) int {
	end := s.word(start)
	next, level := s.joiner(end)
	if level > joinLevels {
		return end
	}
	// For each level: the offset and position at which its identifier starts, and how many joiners of just that
	// level it has.
	var starts, firsts, joins [joinLevels + 1]int
	for i := range starts {
		starts[i], firsts[i] = start, s.position-1
	}
	for {
		for i := 1; i < level; i++ {
			if joins[i] > 0 && !s.isHyphenated(starts[i], end) {
				s.token.Joins = s.position - 1 - firsts[i]
				s.term = appendWhole(s.term[:0], s.text[starts[i]:end])
				s.emit(Whole, s.position-1, starts[i], end)
				s.token.Joins = 0
			}
			starts[i], firsts[i], joins[i] = next, s.position, 0
		}
		if level > joinLevels {
			return end
		}
		joins[level]++
		end = s.word(next)
		next, level = s.joiner(end)
	}
}

// joiner returns the start of the word that is joined to the one that ends at an offset, and the level of the
// join. If there is none, the level is above joinLevels.
func (s *scanner) joiner(end int) (next, level int) {
	const longest = 3 // as in "://"
	for next = end; next < len(s.text) && joiners[s.text[next]] != 0 && next-end < longest; next++ {
		level = max(level, int(joiners[s.text[next]]))
	}
	if level == 0 || !s.startsWord(next) {
		return end, joinLevels + 1
	}
	// Several dots or hyphens in a row are the punctuation of prose.
	if next-end > 1 && (s.text[end] == '.' || s.text[end] == '-') {
		return end, joinLevels + 1
	}
	return next, level
}

// isHyphenated reports whether some text is just two words and a hyphen, with no digit: prose, not an identifier.
func (s *scanner) isHyphenated(start, end int) bool {
	hyphens := 0
	for _, c := range s.text[start:end] {
		if c == '-' {
			hyphens++
		} else if joiners[c] != 0 || c >= '0' && c <= '9' {
			return false
		}
	}
	return hyphens == 1
}

// word reads the word at an offset, and returns where it ends.
func (s *scanner) word(start int) int {
	text, term, end := s.text, s.term[:0], start
	for ; end < len(text) && lowerASCII[text[end]] != 0; end++ {
		term = append(term, lowerASCII[text[end]])
	}
	if end < len(text) && text[end] >= utf8.RuneSelf || s.dotless {
		for end < len(text) {
			r, size := utf8.DecodeRune(text[end:])
			if !isMark(r) && (!IsAlphanumeric(r) || isUnspaced(r)) {
				break
			}
			end += size
		}
		term = appendFolded(term[:0], text[start:end], s.accents)
	}
	if s.stem != nil {
		term = append(term[:0], s.cachedStem(cut(term))...)
	}
	s.term = term
	s.emit(Word, s.position, start, end)
	s.position++
	return end
}

func (s *scanner) cachedStem(word []byte) string {
	stem, ok := s.stems[string(word)]
	if !ok {
		if len(s.stems) == maxStems {
			clear(s.stems)
		}
		key := string(word)
		stem = s.stemOf(key)
		s.stems[key] = stem
	}
	return stem
}

// appendWhole is appendFolded, with a short cut for ASCII.
func appendWhole(dst, word []byte) []byte {
	folded := dst
	for _, c := range word {
		if c >= utf8.RuneSelf {
			return appendFolded(dst, word, "")
		}
		folded = append(folded, max(c, lowerASCII[c]))
	}
	return folded
}

// characters reads a run of an unspaced script, and returns where it ends.
func (s *scanner) characters(start int) int {
	kind, previous := Word, -1
	for end := s.characterEnd(start); end > start; {
		next := s.characterEnd(end)
		if next > end {
			kind = Character
		}
		s.term = appendFolded(s.term[:0], s.text[start:end], "")
		s.emit(kind, s.position, start, end)
		if previous >= 0 {
			s.term = appendFolded(s.term[:0], s.text[previous:end], "")
			s.emit(Pair, s.position, previous, end)
		}
		s.position++
		previous, start, end = start, end, next
	}
	return start
}

// characterEnd returns the end of the unspaced character at an offset, with its marks. With none, it is the offset.
func (s *scanner) characterEnd(at int) int {
	r, size := utf8.DecodeRune(s.text[at:])
	if !isUnspaced(r) || !isLetter(r) {
		return at
	}
	for {
		at += size
		r, size = utf8.DecodeRune(s.text[at:])
		if !isMark(r) {
			return at
		}
	}
}

func (s *scanner) emit(kind TokenKind, position, start, end int) {
	if len(s.term) > 0 {
		t := &s.token
		t.Term, t.Kind, t.Position, t.Start, t.End = cut(s.term), kind, position, start, end
		s.visit(t)
	}
}

// cut shortens a term to MaxTermBytes, between two characters.
func cut(term []byte) []byte {
	if len(term) <= MaxTermBytes {
		return term
	}
	end := MaxTermBytes
	for end > 0 && !utf8.RuneStart(term[end]) {
		end--
	}
	return term[:end]
}
