package qdrant

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/segivf/segivf/server/internal/service"
)

// strictMode is a change to a collection's strict mode.
type strictMode struct{ change *service.StrictMode }

// UnmarshalJSONFrom refuses a limit that it doesn't know only if the request enables the limits.
func (m *strictMode) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	var given struct {
		service.StrictMode
		Unknown map[string]ignored `json:",embed"`
	}
	if err := json.UnmarshalDecode(d, &given); err != nil {
		return err
	}
	if len(given.Unknown) > 0 && or(given.Enabled, false) {
		return invalid("unknown field %.100q", slices.Min(slices.Collect(maps.Keys(given.Unknown))))
	}
	m.change = &given.StrictMode
	return nil
}

// Tests implements service.Filter.
func (f *Filter) Tests() []service.Test { return f.appendTests(nil, nil) }

// appendTests describes f, whose keys start from the objects at within. It leaves what is malformed to Compile.
func (f *Filter) appendTests(all []service.Test, within service.Path) []service.Test {
	if f == nil {
		return all
	}
	if f.Where != nil {
		all = append(all, service.Test{Opaque: true})
	}
	list := slices.Concat(f.Must, f.Should, f.MustNot)
	if f.MinShould != nil {
		list = append(list, f.MinShould.Conditions...)
	}
	for _, t := range list {
		switch {
		case t == nil:
		case t.Nested != nil && t.Nested.Key != nil:
			all = t.Nested.Filter.appendTests(all, slices.Concat(within, t.Nested.Key.Elements()))
		case t.HasID != nil || t.HasVector != nil || t.Slice != nil:
			all = append(all, service.Test{Size: len(t.HasID)})
		case t.key() != nil:
			m := or(t.Match, match{})
			size := len(m.Any) + len(m.Except)
			all = append(all, service.Test{Key: slices.Concat(within, t.key()), Needs: t.needs(), Size: size})
		default:
			all = t.appendTests(all, within)
		}
	}
	return all
}

// key returns the field that a condition tests, or nil.
func (t *test) key() service.Path {
	for _, p := range []*property{t.IsEmpty, t.IsNull} {
		if p != nil && p.Key != nil {
			return p.Key
		}
	}
	return t.Key
}

func (t *test) needs() (uses []service.IndexUse) {
	if t.ValuesCount != nil || t.IsEmpty != nil || t.IsNull != nil {
		return []service.IndexUse{service.AnyIndex}
	}
	if t.Match != nil {
		uses = t.Match.needs()
	}
	if r := t.Range; r != nil {
		if _, dated := cmp.Or(r.Gt.value, r.Gte.value, r.Lt.value, r.Lte.value).(time.Time); dated {
			uses = append(uses, service.DatetimeIndex)
		} else {
			uses = append(uses, service.FloatIndex, service.RangeIndex)
		}
	}
	if t.GeoBox != nil || t.GeoRadius != nil || t.GeoPolygon != nil {
		uses = append(uses, service.GeoIndex)
	}
	return uses
}

func (m *match) needs() []service.IndexUse {
	listed := slices.Concat(m.Any, m.Except)
	switch {
	case m.Value != nil:
		listed = []keyword{*m.Value}
	case m.Prefix != nil:
		return []service.IndexUse{service.PrefixIndex}
	case m.Phrase != nil:
		return []service.IndexUse{service.PhraseIndex}
	case m.Text != nil || m.TextAny != nil || m.Substring != nil:
		return []service.IndexUse{service.TextIndex}
	case len(listed) == 0:
		return nil
	}
	notUUID := func(k keyword) bool {
		text, _ := k.value.(string)
		return uuid.Validate(text) != nil
	}
	switch listed[0].value.(type) {
	case bool:
		return []service.IndexUse{service.BoolIndex}
	case string:
		if slices.ContainsFunc(listed, notUUID) {
			return []service.IndexUse{service.KeywordIndex}
		}
		return []service.IndexUse{service.KeywordIndex, service.UUIDIndex}
	}
	return []service.IndexUse{service.LookupIndex}
}
