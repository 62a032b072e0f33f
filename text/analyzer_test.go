package text

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/segivf/segivf/internal/errs"
)

func mustAnalyzer(t *testing.T, name string) *Analyzer {
	a, err := NewAnalyzer(name)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// These terms are part of the index format. If one changes, so must AnalyzerVersion.
func TestTerms(t *testing.T) {
	for _, c := range []struct{ language, text, want string }{
		{Neutral, "The Quick, quick fox's", "the:0 quick:1 quick:2 fox:3 s:4"},
		{Neutral, "Crème BRÛLÉE cre\u0300me Straße ﬁn Ｆｕｌｌ", "creme:0 brulee:1 creme:2 strasse:3 fin:4 full:5"},
		{Neutral, "ΟΔΌΣ οδός İstanbul Łódź Ёж мой", "οδοσ:0 οδοσ:1 istanbul:2 lodz:3 еж:4 мой:5"},
		{Neutral, "soft\u00adware a\xffb 🙂 שָׁלוֹם हिन्दी", "software:0 a:1 b:2 שלום:3 हिन्दी:4"},
		{Neutral, "של\u200fום by\ufeffte a\u200bb", "שלום:0 byte:1 a:2 b:3"},
		{Neutral, "\u2f08\u2f1d Ǽble \ua7cb", "人:0 口:1 人口:1 aeble:2 ɤ:3"},
		{Neutral, "ERR_CONN_RESET", "err:0 conn:1 reset:2 err_conn_reset:2"},
		{Neutral, "v1.2.3.", "v1:0 2:1 3:2 v1.2.3:2"},
		{Neutral, "10.0.0.1:80", "10:0 0:1 0:2 1:3 10.0.0.1:3 80:4 10.0.0.1:80:4"},
		{Neutral, "/var/log/App.log", "var:0 log:1 app:2 log:3 app.log:3 var/log/app.log:3"},
		{Neutral, "well-known IL-2 so...no a--b", "well:0 known:1 il:2 2:3 il-2:3 so:4 no:5 a:6 b:7"},
		{Neutral, "東京都に 猫 go言語", "東:0 京:1 東京:1 都:2 京都:2 に:3 都に:3 猫:4 go:5 言:6 語:7 言語:7"},
		{Neutral, "ｶﾞｽ 한국 ที่มา", "ガ:0 ス:1 ガス:1 한:2 국:3 한국:3 ที่:4 ม:5 ที่ม:5 า:6 มา:6"},
		{"english", "The connections weren't résumés", "connect:1 resum:4"},
		{"english", "FILES_NOT_FOUND", "file:0 found:2 files_not_found:2"},
		{"arabic", "في المكتبة", "مكتب:1"},
		{"danish", "og bøgerne", "bog:1"},
		{"dutch", "de boeken", "boek:1"},
		{"finnish", "ja taloissa", "talo:1"},
		{"french", "l'été des chevaux", "cheval:3"},
		{"german", "die Häuser", "haus:1"},
		{"hungarian", "a házakban", "haz:1"},
		{"irish", "agus mbád", "bad:1"},
		{"italian", "le città", "citt:1"},
		{"norwegian", "og bilene", "bil:1"},
		{"portuguese", "as informações", "inform:1"},
		{"romanian", "și copiilor", "cop:1"},
		{"russian", "и книгами", "книг:1"},
		{"spanish", "las canciones", "cancion:1"},
		{"swedish", "och bilarna", "bil:1"},
		{"tamil", "வீடுகள்", "வீடு:0"},
		{"turkish", "ve kitapları", "kitap:1"},
		{"turkish", "KITAPLARI ışıklar IŞIKLAR İzmir Izmir", "kitap:0 isik:1 isik:2 izmir:3 izmir:4"},
	} {
		var got []string
		mustAnalyzer(t, c.language).Scan([]byte(c.text), func(token *Token) {
			got = append(got, fmt.Sprintf("%s:%d", token.Term, token.Position))
		})
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %q gives %s, want %s", c.language, c.text, got, c.want)
		}
	}
}

func TestUnknownLanguage(t *testing.T) {
	if _, err := NewAnalyzer("en"); !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), "english") {
		t.Errorf("got %v, want an error that lists the languages", err)
	}
}

func TestTokensOfAnyBytesAreWellFormed(t *testing.T) {
	pieces := strings.Split("a,e,ing,S,9,_,.,-,/, ,é,ı,ß,ș,ова,ال,ة,ـ,கள்,க,்,語,ก,่,\u0301,\u200d,ﷺ,½,\xff,\xe8", ",")
	pieces = append(pieces, strings.Repeat("я", MaxTermBytes))
	r := rand.New(rand.NewPCG(1, 1))
	for _, name := range Analyzers() {
		for range 500 {
			var text []byte
			for range r.IntN(20) {
				text = append(text, pieces[r.IntN(len(pieces))]...)
			}
			position := 0
			positions := mustAnalyzer(t, name).Scan(text, func(token *Token) {
				if len(token.Term) == 0 || len(token.Term) > MaxTermBytes || !utf8.Valid(token.Term) ||
					token.Position < position || !utf8.Valid(text[token.Start:token.End]) {
					t.Fatalf("%s: %q gives %+v", name, text, token)
				}
				position = token.Position
			})
			if position > max(positions-1, 0) {
				t.Fatalf("%s: %q has position %d of %d", name, text, position, positions)
			}
		}
	}
}

func TestCanonicalFormsAndCasesHaveTheSameTerms(t *testing.T) {
	terms := func(text string) (all []string) {
		mustAnalyzer(t, Neutral).Scan([]byte(text), func(token *Token) { all = append(all, string(token.Term)) })
		return all
	}
	for r := range rune(0x30000) {
		text := "x" + string(r) + "y"
		for _, other := range []string{norm.NFD.String(text), strings.ToLower(text)} {
			if other != text && !slices.Equal(terms(other), terms(text)) {
				t.Errorf("%+q gives %+q, and %+q gives %+q", text, terms(text), other, terms(other))
			}
		}
	}
}
