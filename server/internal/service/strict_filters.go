package service

import (
	"cmp"
	"slices"
	"strings"
)

// Test describes one condition of a filter, for strict mode.
type Test struct {
	// Key is the field that it tests, from the top of the payload, or nil.
	Key Path
	// Needs are the uses of an index on that field, of which one is enough. None means that it needs no index.
	Needs []IndexUse
	Size  int // the values or ids that it lists
	// Opaque marks a text in the library's filter language, whose conditions are not described.
	Opaque bool
}

// IndexUse is something that a payload index can be declared for. It starts with the type of that index.
type IndexUse string

// The uses of an index.
const (
	AnyIndex      IndexUse = "any"
	KeywordIndex  IndexUse = "keyword"
	PrefixIndex   IndexUse = "keyword with prefix"
	UUIDIndex     IndexUse = "uuid"
	LookupIndex   IndexUse = "integer with lookup"
	RangeIndex    IndexUse = "integer with range"
	FloatIndex    IndexUse = "float"
	BoolIndex     IndexUse = "bool"
	DatetimeIndex IndexUse = "datetime"
	GeoIndex      IndexUse = "geo"
	TextIndex     IndexUse = "text"
	PhraseIndex   IndexUse = "text with phrase_matching"
)

func (f FieldIndex) serves(use IndexUse) bool {
	switch use {
	case AnyIndex:
		return f.Type != ""
	case PrefixIndex:
		return f.is("keyword") && valueOf(f.Prefix)
	case LookupIndex:
		return f.is("integer") && !forbids(f.Lookup)
	case RangeIndex:
		return f.is("integer") && !forbids(f.Range)
	case PhraseIndex:
		return f.is("text") && valueOf(f.Phrases)
	}
	return f.is(string(use))
}

// needIndex refuses a key whose index has none of the uses. within names what has the key.
func (c *Call) needIndex(key Path, within string, uses ...IndexUse) error {
	if len(uses) == 0 || slices.ContainsFunc(uses, c.settings.Indexes[key.String()].serves) {
		return nil
	}
	types := make([]string, len(uses))
	for i, use := range uses {
		types[i] = string(use)
	}
	const format = "Index required but not found for \"%.200s\" of one of the following types: [%s]. " +
		"Help: Create an index for this key, which strict mode needs of a %s."
	return Invalid.Errorf(format, key, strings.Join(types, ", "), within)
}

func tests(f Filter) []Test {
	if f == nil {
		return nil
	}
	return f.Tests()
}

// allowFilter applies strict mode to a filter, and counts its conditions. unindexed says if any field will do.
func (c *Call) allowFilter(f Filter, unindexed *bool) (conditions int, err error) {
	m, all := c.settings.Strict, tests(f)
	if exceeds(len(all), m.Conditions) {
		return 0, Invalid.Errorf("Filter has %d conditions, and strict mode's limit is %d", len(all), *m.Conditions)
	}
	for _, t := range all {
		switch {
		case t.Opaque && (forbids(unindexed) || cmp.Or(m.Conditions, m.ConditionSize) != nil):
			err = Invalid.Errorf("strict mode limits this collection's filters, and can't check a where: use must")
		case exceeds(t.Size, m.ConditionSize):
			err = Invalid.Errorf("Condition has %d values, and strict mode's limit is %d", t.Size, *m.ConditionSize)
		case forbids(unindexed):
			err = c.needIndex(t.Key, "filter", t.Needs...)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(all), nil
}
