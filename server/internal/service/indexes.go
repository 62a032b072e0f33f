package service

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/text"
)

// Indexes are a collection's declared payload indexes, by the String of their paths.
type Indexes map[string]FieldIndex

// FieldIndex is what a payload index says about its field, under Qdrant's names. A nil or empty setting was not
// given. The engine indexes every field by itself, so many of them are only kept.
type FieldIndex struct {
	Type       string `json:"type"`
	OnDisk     *bool  `json:"on_disk,omitzero"`
	Memory     string `json:"memory,omitzero"`
	EnableHNSW *bool  `json:"enable_hnsw,omitzero"`
	Tenant     *bool  `json:"is_tenant,omitzero"`    // keyword and uuid
	Prefix     *bool  `json:"prefix,omitzero"`       // keyword
	Principal  *bool  `json:"is_principal,omitzero"` // integer, float and datetime
	Lookup     *bool  `json:"lookup,omitzero"`       // integer
	Range      *bool  `json:"range,omitzero"`        // integer
	Phrases    *bool  `json:"phrase_matching,omitzero"`
	TextRules
}

// TextRules say how a text splits into words.
type TextRules struct {
	Tokenizer string     `json:"tokenizer,omitzero"`
	Lowercase *bool      `json:"lowercase,omitzero"`
	Folding   *bool      `json:"ascii_folding,omitzero"`
	Shortest  *int       `json:"min_token_len,omitzero"`
	Longest   *int       `json:"max_token_len,omitzero"`
	Stopwords *Stopwords `json:"stopwords,omitzero"`
	Stemmer   *Stemmer   `json:"stemmer,omitzero"`
}

// Stemmer has the type "snowball" and a language, or the type "none".
type Stemmer struct {
	Type     string `json:"type"`
	Language string `json:"language,omitzero"`
}

func valueOf[T any](p *T) T { return *cmp.Or(p, new(T)) }

// Words returns the tokenizer that follows the rules, or says what is wrong with them.
func (r TextRules) Words() (t text.Tokenizer, err error) {
	t = text.Tokenizer{
		Whitespace: r.Tokenizer == "whitespace", Prefix: r.Tokenizer == "prefix",
		Characters: r.Tokenizer == "multilingual",
		KeepCase:   r.Lowercase != nil && !*r.Lowercase, MinLen: valueOf(r.Shortest), MaxLen: valueOf(r.Longest),
	}
	t.Fold = valueOf(r.Folding) || t.Characters
	switch {
	case !slices.Contains([]string{"", "word", "whitespace", "prefix", "multilingual"}, r.Tokenizer):
		const known = "word, whitespace, prefix or multilingual"
		return t, Invalid.Errorf("there is no tokenizer %.40q: use %s", r.Tokenizer, known)
	case t.MinLen < 0 || t.MaxLen < 0:
		return t, OutOfBounds.Errorf("min_token_len and max_token_len must not be negative")
	}
	if r.Stopwords != nil {
		if err := r.Stopwords.addTo(&t); err != nil {
			return t, err
		}
	}
	switch {
	case valueOf(r.Stemmer) == Stemmer{} || r.Stemmer.Type == "none":
	case r.Stemmer.Type != "snowball":
		return t, Invalid.Errorf("a stemmer's type is snowball or none, not %.40q", r.Stemmer.Type)
	case t.SetStemmer(languageNamed(r.Stemmer.Language)) != nil:
		return t, Invalid.Errorf("not supported: a stemmer for %.40q", r.Stemmer.Language)
	}
	return t, nil
}

// indexedBy has, for each type of index, the filter for the points that have a value of that type at a path.
var indexedBy = map[string]func(path string) segivf.Filter{
	"keyword":  hasString,
	"text":     hasString,
	"integer":  hasNumber,
	"float":    hasNumber,
	"bool":     func(path string) segivf.Filter { return segivf.In(path, false, true) },
	"datetime": func(path string) segivf.Filter { return segivf.Gte(path, firstTime) },
	"geo":      func(path string) segivf.Filter { return segivf.InRadius(path, segivf.Place{}, math.Inf(1)) },
	"uuid":     func(path string) segivf.Filter { return segivf.MatchText(path, "uuid", isUUID) },
}

// firstTime and lastTime lie beyond every time that a payload can hold.
var (
	firstTime = time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC)
	lastTime  = time.Date(10_001, 1, 1, 0, 0, 0, 0, time.UTC)
)

func hasString(path string) segivf.Filter { return segivf.HasPrefix(path, "") }
func hasNumber(path string) segivf.Filter { return segivf.Gte(path, math.Inf(-1)) }
func isUUID(s string) bool                { return uuid.Validate(s) == nil }

func (f FieldIndex) is(types ...string) bool { return slices.Contains(types, f.Type) }

// Params returns the settings that the index's type has, or nil if none of them was given.
func (f FieldIndex) Params() *FieldIndex {
	p := FieldIndex{Type: f.Type, OnDisk: f.OnDisk, EnableHNSW: f.EnableHNSW}
	if slices.Contains([]string{"cold", "cached", "pinned"}, f.Memory) {
		p.Memory = f.Memory
	}
	switch f.Type {
	case "keyword":
		p.Tenant, p.Prefix = f.Tenant, f.Prefix
	case "uuid":
		p.Tenant = f.Tenant
	case "integer":
		p.Principal, p.Lookup, p.Range = f.Principal, f.Lookup, f.Range
	case "float", "datetime":
		p.Principal = f.Principal
	case "text":
		p.Phrases, p.TextRules = f.Phrases, f.TextRules
		if valueOf(p.Stemmer) == (Stemmer{}) {
			p.Stemmer = nil
		}
	}
	if p == (FieldIndex{Type: f.Type}) {
		return nil
	}
	return &p
}

// IsTenant reports whether the index marks its field as that of the tenants.
func (f FieldIndex) IsTenant() bool { return valueOf(f.Tenant) && f.is("keyword", "uuid") }

// CreateIndex declares a payload index.
func (c *Call) CreateIndex(field Path, index FieldIndex) (operation uint64, err error) {
	switch {
	case field == nil || index.Type == "":
		return 0, Invalid.Errorf("an index needs field_name and field_schema")
	case indexedBy[index.Type] == nil:
		const types = "keyword, integer, float, bool, datetime, uuid, geo or text"
		return 0, Invalid.Errorf("there is no index of type %.40q: use %s", index.Type, types)
	}
	if _, err := index.Words(); err != nil {
		return 0, err
	}
	return c.changeColumns(func(s *settings) (alteration, error) {
		err := s.admitIndex(field.String())
		s.Indexes[field.String()] = index
		return nil, err
	})
}

// DeleteIndex withdraws a payload index, if there is one.
func (c *Call) DeleteIndex(field Path) (operation uint64, err error) {
	return c.changeSettings(func(s *settings) { delete(s.Indexes, field.String()) })
}

// indexed returns the filter for the points that count as being in a field's index.
func (f FieldIndex) indexed(key string) segivf.Filter {
	if test := indexedBy[f.Type]; test != nil {
		return test(strict + key)
	}
	return segivf.Exists(strict + key)
}
