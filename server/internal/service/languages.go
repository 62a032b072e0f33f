package service

import (
	"slices"
	"strings"

	"github.com/segivf/segivf/text"
)

// language is what Qdrant has for one.
type language struct {
	code         string // another name for it
	stops, stems bool   // whether it has stop words, and a stemmer
	// Qdrant's stop words are those of NLTK, which has more and fewer than the text package.
	more, fewer string
}

var languages = map[string]language{
	"arabic":      {code: "ar", stops: true, stems: true},
	"armenian":    {code: "hy", stems: true},
	"azerbaijani": {code: "az", stops: true},
	"basque":      {code: "eu", stops: true},
	"bengali":     {code: "bn", stops: true},
	"catalan":     {code: "ca", stops: true},
	"chinese":     {code: "zh", stops: true},
	"danish":      {code: "da", stops: true, stems: true},
	"dutch":       {code: "nl", stops: true, stems: true},
	"english": {
		code: "en", stops: true, stems: true, fewer: "cannot could ought would",
		more: `ain ma mightn needn now o won y aren't couldn't didn't doesn't don't hadn't hasn't haven't isn't it's
			mightn't mustn't needn't shan't she's should've shouldn't that'll wasn't weren't won't wouldn't
			you'd you'll you're you've`,
	},
	"finnish": {code: "fi", stops: true, stems: true},
	"french": {
		code: "fr", stops: true, stems: true, more: "ayante ayantes ayants étante étantes étants",
		fewer: "ceci cela celà cet cette ici leurs quel quelle quelles quels sans soi",
	},
	"german": {
		code: "de", stops: true, stems: true,
		more: "dass unsere unserem unseren unseres", fewer: "unse unsem unsen unses",
	},
	"greek":    {code: "el", stops: true, stems: true},
	"hebrew":   {code: "he", stops: true},
	"hinglish": {code: "hi-en", stops: true},
	"hungarian": {
		code: "hu", stops: true, stems: true,
		more: "elsõ elõ elõször elõtt õ õk õket", fewer: "első elő először előtt ő ők őket",
	},
	"indonesian": {code: "id", stops: true},
	"italian":    {code: "it", stops: true, stems: true},
	"japanese":   {code: "jp", stops: true},
	"kazakh":     {code: "kk", stops: true},
	"nepali":     {code: "ne", stops: true},
	"norwegian":  {code: "no", stops: true, stems: true},
	"portuguese": {code: "pt", stops: true, stems: true, more: "estar haver ser é"},
	"romanian":   {code: "ro", stops: true, stems: true},
	"russian": {
		code: "ru", stops: true, stems: true, fewer: "говорил жизнь кажется сегодня сказал сказала сказать человек",
	},
	"slovene": {code: "sl", stops: true},
	"spanish": {
		code: "es", stops: true, stems: true,
		more: "sentid sentida sentidas sentido sentidos siente sintiendo", fewer: "sido siendo",
	},
	"swedish": {code: "sv", stops: true, stems: true},
	"tajik":   {code: "tg", stops: true},
	"tamil":   {code: "ta", stems: true},
	"turkish": {code: "tr", stops: true, stems: true},
}

// languageNamed returns the full name for a language's code, and any other text as it is.
func languageNamed(name string) string {
	for full, l := range languages {
		if l.code == name {
			return full
		}
	}
	return name
}

func stopWordsOf(name string) ([]string, error) {
	name = languageNamed(name)
	words, err := text.StopWords(name)
	fewer := strings.Fields(languages[name].fewer)
	words = slices.DeleteFunc(words, func(word string) bool { return slices.Contains(fewer, word) })
	return append(words, strings.Fields(languages[name].more)...), err
}
