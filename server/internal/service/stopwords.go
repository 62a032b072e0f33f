package service

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/text"
)

// Stopwords are the words that a text index drops. Their JSON is one Language, or an object with the two lists.
type Stopwords struct {
	Language  string   `json:"-"`
	Languages []string `json:"languages,omitzero"`
	Custom    []string `json:"custom,omitzero"`
}

type stopwordLists Stopwords

// MarshalJSONTo writes the form that was read.
func (s *Stopwords) MarshalJSONTo(e *jsontext.Encoder) error {
	if s.Language != "" {
		return e.WriteToken(jsontext.String(s.Language))
	}
	return json.MarshalEncode(e, (*stopwordLists)(s))
}

// UnmarshalJSONFrom reads either form. An empty list stands for no words.
func (s *Stopwords) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case '"':
		return json.UnmarshalDecode(d, &s.Language)
	case '[':
		return json.UnmarshalDecode(d, &[0]string{})
	}
	return json.UnmarshalDecode(d, (*stopwordLists)(s))
}

func (s *Stopwords) addTo(t *text.Tokenizer) error {
	languages := slices.Clone(s.Languages)
	if s.Language != "" {
		languages = append(languages, s.Language)
	}
	slices.Sort(languages)
	for _, language := range slices.Compact(languages) {
		words, err := stopWordsOf(language)
		if err != nil {
			return Invalid.Errorf("not supported: the stop words of %.40q; list them under custom", language)
		}
		t.AddStopWords(words...)
	}
	t.AddStopWords(s.Custom...)
	return nil
}
