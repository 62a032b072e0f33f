package text

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func TestWords(t *testing.T) {
	for _, c := range []struct {
		tokenizer  Tokenizer
		text, want string
	}{
		{Tokenizer{}, "Hello, WORLD_2 it's ½", "hello world 2 it s ½"},
		{Tokenizer{}, "दिन, दान। हिन्दी", "दिन दान हिन दी"}, // a virama is not alphabetic
		{Tokenizer{}, "กิน กัน น้ำ", "กิน กัน น ำ"},         // nor is a tone mark
		{Tokenizer{}, "كَتَبَ שָׁלוֹם தமிழி", "كَتَبَ שָׁלוֹם தமிழி"},
		{Tokenizer{}, "İstanbul ISPARTA ırmak", "i\u0307stanbul isparta ırmak"},
		{Tokenizer{}, "ΟΔΟΣ.ΣΟΦΟΣ Σ ΑΣ1 1Σ", "οδος σοφος σ ας1 1σ"},
		{Tokenizer{}, "Straße ſ µ \u212a", "straße ſ µ k"},
		{Tokenizer{}, "cafe\u0301s 東京タワー a\xffb", "cafe s 東京タワー a b"},
		{Tokenizer{Whitespace: true}, "ΟΔΟΣ.Α\u00a0ΟΔΟΣ. Α'Σ a\u200bb", "οδοσ.α οδος. α'ς a\u200bb"},
		{Tokenizer{KeepCase: true}, "İstanbul Ab", "İstanbul Ab"},
		{Tokenizer{MinLen: 2, MaxLen: 3}, "a İ İİ दिन abcd", "i\u0307 दिन"},
		{Tokenizer{Prefix: true, MinLen: 2, MaxLen: 3}, "a İstanbul दिनों", "i\u0307s दिन"},
		{Tokenizer{Prefix: true, MinLen: 3, MaxLen: 2}, "abcd", ""},
	} {
		if got := strings.Join(c.tokenizer.Words(c.text), " "); got != c.want {
			t.Errorf("%+v of %q: got %q, want %q", c.tokenizer, c.text, got, c.want)
		}
	}
}

func TestAnyPartAgreesWithHasPhrase(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 1)), []rune("abB  学习机")
	text := func(most int) (s string) {
		for range random.IntN(most) {
			s += string(letters[random.IntN(len(letters))])
		}
		return s
	}
	found := 0
	const trials = 5000
	for range trials {
		tokenizer := Tokenizer{Prefix: random.IntN(2) == 0, Characters: random.IntN(2) == 0, MaxLen: random.IntN(4)}
		parts, stored := tokenizer.Parts(text(8)), []byte(text(12))
		want := slices.ContainsFunc(parts, func(part []string) bool { return tokenizer.HasPhrase(stored, part) })
		if tokenizer.AnyPart(parts)(stored) != want {
			t.Fatalf("%+v: %q in %q should be %v", tokenizer, parts, stored, want)
		}
		if want {
			found++
		}
	}
	if found < trials/10 {
		t.Errorf("only %d texts matched", found)
	}
}

// The sum is that of to_lowercase of every char that is_alphanumeric, in order, under Rust 1.95.
func TestEveryCharacterAgreesWithRust(t *testing.T) {
	var all []byte
	for r := range unicode.MaxRune + 1 {
		if IsAlphanumeric(r) {
			all = appendLower(all, []byte(string(r)))
		}
	}
	if sum := crc32.ChecksumIEEE(all); sum != 0xc578f3e2 {
		t.Errorf("the sum is %x, with Go's tables of Unicode %s", sum, unicode.Version)
	}
}

func TestHasPhrase(t *testing.T) {
	long := strings.Repeat("Я", wordRoom)
	for _, c := range []struct {
		tokenizer    Tokenizer
		text, phrase string
		want         bool
	}{
		{Tokenizer{}, "a a a b", "A a b", true},
		{Tokenizer{}, "a b", "b a", false},
		{Tokenizer{}, "a b", "a b c", false},
		{Tokenizer{}, "a b", "?", false},
		{Tokenizer{}, "दान", "दिन", false},
		{Tokenizer{}, "in İstanbul", "İSTANBUL", true},
		{Tokenizer{}, "in İstanbul", "stanbul", false},
		{Tokenizer{}, "x " + long, strings.ToLower(long), true},
		{Tokenizer{MinLen: 2}, "red a fox", "red fox", true},
		{Tokenizer{Prefix: true}, "hello world", "hello wor", true},
		{Tokenizer{Prefix: true}, "hello world", "hel wor", false},
		{Tokenizer{Prefix: true}, "hello", "hello w", false},
		{Tokenizer{Prefix: true, MaxLen: 3}, "hello world", "help worm", true},
	} {
		if got := c.tokenizer.HasPhrase([]byte(c.text), c.tokenizer.Words(c.phrase)); got != c.want {
			t.Errorf("%+v: %q in %q is %v", c.tokenizer, c.phrase, c.text, got)
		}
	}
}
