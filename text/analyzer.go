package text

import (
	"embed"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/arabic"
	"github.com/blevesearch/snowballstem/danish"
	"github.com/blevesearch/snowballstem/dutch"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/finnish"
	"github.com/blevesearch/snowballstem/french"
	"github.com/blevesearch/snowballstem/german"
	"github.com/blevesearch/snowballstem/hungarian"
	"github.com/blevesearch/snowballstem/irish"
	"github.com/blevesearch/snowballstem/italian"
	"github.com/blevesearch/snowballstem/norwegian"
	"github.com/blevesearch/snowballstem/portuguese"
	"github.com/blevesearch/snowballstem/romanian"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/blevesearch/snowballstem/spanish"
	"github.com/blevesearch/snowballstem/swedish"
	"github.com/blevesearch/snowballstem/tamil"
	"github.com/blevesearch/snowballstem/turkish"

	"github.com/segivf/segivf/internal/errs"
)

// AnalyzerVersion is stored with a text column. It must rise whenever some text would get other terms.
const AnalyzerVersion = 1

// Neutral names the analyser that suits any language: it has no stop words and no stemmer.
const Neutral = "neutral"

// Analyzer turns text into the terms that are indexed and searched for. It is safe for concurrent use.
//
// A word is a run of letters, digits and their marks. It is put in Unicode's compatibility form and in lower case,
// dropped if it is a stop word, stemmed, and stripped of accents.
type Analyzer struct {
	name    string
	stem    func(*snowballstem.Env) bool
	accents string // the letters whose accents the stemmer needs to see
	dotless bool   // whether those include ı, which is then the lower case of I

	once     sync.Once
	stop     map[string]bool
	scanners sync.Pool
}

var analyzers = byName([]*Analyzer{
	{name: Neutral},
	{name: "arabic", stem: arabic.Stem, accents: "آأؤإئ"},
	{name: "danish", stem: danish.Stem, accents: "æåø"},
	{name: "dutch", stem: dutch.Stem},
	{name: "english", stem: english.Stem},
	{name: "finnish", stem: finnish.Stem, accents: "äö"},
	{name: "french", stem: french.Stem, accents: "âàçëéêèïîôûù"},
	{name: "german", stem: german.Stem, accents: "äöü"},
	{name: "hungarian", stem: hungarian.Stem, accents: "áéíóöőúüű"},
	{name: "irish", stem: irish.Stem, accents: "áéíóú"},
	{name: "italian", stem: italian.Stem, accents: "àèìòùáéíóú"},
	{name: "norwegian", stem: norwegian.Stem, accents: "æåø"},
	{name: "portuguese", stem: portuguese.Stem, accents: "áâãçéêíóôõú"},
	{name: "romanian", stem: romanian.Stem, accents: "ăâîşţ"},
	{name: "russian", stem: russian.Stem},
	{name: "spanish", stem: spanish.Stem, accents: "áéíóúüñ"},
	{name: "swedish", stem: swedish.Stem, accents: "äåö"},
	{name: "tamil", stem: tamil.Stem},
	{name: "turkish", stem: turkish.Stem, accents: "çğıöşü", dotless: true},
})

func byName(list []*Analyzer) map[string]*Analyzer {
	named := map[string]*Analyzer{}
	for _, a := range list {
		named[a.name] = a
	}
	return named
}

//go:embed stop/*.txt
var stopLists embed.FS

// Analyzers returns the names of the analysers, in order.
func Analyzers() []string { return slices.Sorted(maps.Keys(analyzers)) }

// NewAnalyzer returns the analyser with one of the names from Analyzers.
func NewAnalyzer(name string) (*Analyzer, error) {
	a := analyzers[name]
	if a == nil {
		return nil, errs.Invalid("there is no language %.40q: use one of %s", name, strings.Join(Analyzers(), ", "))
	}
	a.once.Do(func() {
		list, _ := stopLists.ReadFile("stop/" + name + ".txt") // some have none
		a.stop = map[string]bool{}
		for _, word := range strings.Fields(string(list)) {
			a.stop[string(appendFolded(nil, []byte(word), a.accents))] = true
		}
	})
	return a, nil
}

// Name returns the name that NewAnalyzer takes.
func (a *Analyzer) Name() string { return a.name }

// IgnoresCase reports whether a word of ASCII always has the term of its lower case. In Turkish, I is not i.
func (a *Analyzer) IgnoresCase() bool { return !a.dotless }

// Scan calls visit for each token of text, with positions that never fall. The token and its term are valid only
// during that call. Scan returns the number of positions, of which a stop word takes one too.
func (a *Analyzer) Scan(text []byte, visit func(*Token)) int {
	s, _ := a.scanners.Get().(*scanner)
	if s == nil {
		s = &scanner{Analyzer: a, stems: map[string]string{}}
	}
	s.text, s.visit, s.position = text, visit, 0
	s.scan()
	positions := s.position
	s.text, s.visit = nil, nil
	a.scanners.Put(s)
	return positions
}

// stemOf returns the term for a folded word, which is empty for a stop word.
func (a *Analyzer) stemOf(word string) string {
	if a.stop[word] {
		return ""
	}
	env := snowballstem.NewEnv(word)
	a.stem(env)
	if env.Current() != "" {
		word = env.Current()
	}
	if a.accents == "" {
		return word
	}
	return string(appendFolded(nil, []byte(word), ""))
}
