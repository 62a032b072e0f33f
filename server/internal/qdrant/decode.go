// Package qdrant is the JSON of Qdrant's REST API: it decodes requests, translates them for the service and their
// filters for the engine, and encodes the answers. It does no I/O.
package qdrant

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// Limits on one request, besides the service's.
const (
	maxFilterDepth = 16     // filters within filters
	maxConditions  = 4_096  // conditions in one filter
	maxVectors     = 64     // named vectors of a collection
	maxSize        = 65_536 // dimensions
)

// What the parts of a request cost, from their decoding to the engine, in bytes. Each is at least what it allocates,
// and twice what it keeps, for the collector's headroom. The server's TestMemoryIsCounted measures them.
const (
	slotCost      = 6    // for each byte of a Go value, which may lie in a list that grew by copying
	idCost        = 240  // an id's text, and its copies in a filter
	keywordCost   = 260  // a value to match, and its range of keys in a filter
	conditionCost = 2000 // a condition, or a word of a text to match
	stepCost      = 600  // a step of a key, which may be a map in a view of payloads
	vectorCost    = 800  // a vector, and the map that names it
	floatCost     = 8    // an element of a vector
	indexCost     = 32   // an index of a sparse vector, and its sorted copies
)

var invalid, outOfBounds = service.Invalid.Errorf, service.OutOfBounds.Errorf

// unsupported reports a feature of Qdrant that this server lacks.
func unsupported(feature string) error { return invalid("not supported: %s", feature) }

func needs(field string, present bool) error {
	if !present {
		return invalid("%s is missing", field)
	}
	return nil
}

// or returns *v, or fallback if the field was absent.
func or[T any](v *T, fallback T) T { return *cmp.Or(v, &fallback) }

func countTrue(facts ...bool) (n int) {
	for _, fact := range facts {
		if fact {
			n++
		}
	}
	return n
}

// Decode fills the request v from body, and keeps no part of body. An unknown field is an error, since it may be one
// that changes the answer. It spends for each value as it goes, since a few bytes of JSON can take hundreds in
// memory, but not for the text of strings. Every error is a *service.Error, or one of spend's.
// The body may refer to the vectors of a, unless that is nil.
func (a Aside) Decode(body []byte, v any, spend service.Spend) error {
	r := readers.Get().(*reader)
	defer func() {
		*r = reader{options: r.options}
		readers.Put(r)
	}()
	r.aside, r.budget = a, spend
	if _, searches := v.(Searcher); searches && a == nil && r.decodeLifted(body, v) {
		return nil
	}
	err := decode(body, v, r.options)
	return cmp.Or(r.refusal, err)
}

// reader is the state of one Decode.
type reader struct {
	options    json.Options // which call read
	aside      Aside
	references int // that have been read
	budget     service.Spend
	refusal    error
}

// readers are kept because package json works out again, for any new options, how to read each type.
var readers = sync.Pool{New: func() any {
	r := new(reader)
	r.options = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFromFunc(r.read)))
	return r
}}

func (r *reader) spend(bytes int) error {
	if r.refusal == nil {
		r.refusal = r.budget(bytes)
	}
	return r.refusal
}

// read spends for one value, and reads it if it has one of the service's types.
func (r *reader) read(d *jsontext.Decoder, into any) error {
	cost := slotCost * int(reflect.TypeOf(into).Elem().Size())
	err := errors.ErrUnsupported // which asks for the usual decoding
	switch into := into.(type) {
	case *service.ID:
		*into, err = readID(d)
		cost += idCost
	case *service.Path:
		*into, err = readPath(d)
		cost += stepCost * len(*into)
	case *service.Payload:
		err = into.Read(d, r.spend)
	case *vector:
		*into, err = r.readVector(d)
		cost += floatCost * len(*into)
	case *service.Vector:
		*into, err = readAnyVector(d)
		cost += vectorCost
	case *indexList:
		*into, err = readIndices(d, r.spend)
	case *keyword:
		cost += keywordCost
	}
	return cmp.Or(r.spend(cost), err)
}

func readID(d *jsontext.Decoder) (service.ID, error) {
	token, err := d.ReadToken()
	switch {
	case err != nil:
		return "", err
	case token.Kind() == '"':
		return service.UUID(token.String())
	}
	return service.NumberID(token.String())
}

// readPath gives nil for null.
func readPath(d *jsontext.Decoder) (service.Path, error) {
	var key *string
	if err := json.UnmarshalDecode(d, &key); err != nil || key == nil {
		return nil, err
	}
	return service.ParsePath(*key)
}

func decode(body []byte, v any, options ...json.Options) error {
	err := json.Unmarshal(body, v, options...)
	if err == nil {
		return nil
	}
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return invalid("bad JSON at byte %d: %v", bad.ByteOffset, bad.Err)
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return invalid("bad JSON: %v", err)
	}
	at := "/" + strings.TrimPrefix(string(wrong.JSONPointer), "/")
	if own, ok := errors.AsType[*service.Error](err); ok {
		return own.Kind.Errorf("%s (at %.200s)", own.Text, at)
	}
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return invalid("unknown field %.100q (at %.200s)", wrong.JSONPointer.LastToken(), at)
	case wrong.Err != nil:
		return invalid("wrong value %.40s: %v (at %.200s)", wrong.JSONValue, wrong.Err, at)
	}
	return invalid("wrong type of value (at %.200s)", at)
}

// ignored is a field that only tunes Qdrant.
type ignored struct{}

func (*ignored) UnmarshalJSONFrom(d *jsontext.Decoder) error { return d.SkipValue() }

// refused is a field for a feature that this server lacks. It may be null or empty.
type refused struct{}

func (*refused) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	v, err := d.ReadValue()
	if err != nil {
		return err
	}
	switch v.Kind() {
	case 'n':
		return nil
	case '[', '{':
		if strings.TrimSpace(string(v[1:len(v)-1])) == "" {
			return nil
		}
	}
	return unsupported(d.StackPointer().LastToken())
}

// eachMember reads an object, calling member to read the value of each name.
func eachMember(d *jsontext.Decoder, member func(name string) error) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() != '}' {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		if err := member(name.String()); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}
