package segivf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/internal/errs"
)

// Docs turns structs, or pointers to them, into documents for Upsert. Tags give some fields a part to play:
//
//	ID     string       `segivf:"id"`           // a string or an integer
//	Vector []float32    `segivf:"vector"`       // the column named ""
//	Title  []float32    `segivf:"vector,title"` // a named column; also a SparseVector or a [][]float32
//	Score  float32      `segivf:"score"`        // set by Hit.Decode, and not stored
//
// The others are the document's fields, as encoding/json writes them. The documents share the structs' vectors.
func Docs[T any](values ...T) ([]Doc, error) {
	docs := make([]Doc, len(values))
	for i := range values {
		if err := docs[i].fill(reflect.ValueOf(values[i])); err != nil {
			return nil, &RowError{Row: i, ID: docs[i].ID, Err: errs.Invalid("%w", err)}
		}
	}
	return docs, nil
}

// Decode sets a struct that is tagged as for Docs, through a pointer. What the document lacks becomes zero.
func (d Doc) Decode(into any) error { return d.decode(into, 0) }

// Decode is Doc.Decode, with the score. The hit has only the fields and vectors that its query asked for.
func (h Hit) Decode(into any) error {
	d := Doc{
		ID: h.ID, Fields: h.Fields,
		Vector: h.Vector, Vectors: h.Vectors, Sparse: h.Sparse, Multivectors: h.Multivectors,
	}
	return d.decode(into, h.Score)
}

// tagged is a struct's field that has a part to play.
type tagged struct {
	index []int
	key   string // under which encoding/json would write it
	// others has the keys of untagged fields that are the same, or differ only in case.
	others []string
	part   string
	column string
}

var (
	denseType  = reflect.TypeFor[[]float32]()
	multiType  = reflect.TypeFor[[][]float32]()
	sparseType = reflect.TypeFor[SparseVector]()

	taggedByType sync.Map
)

func taggedFields(t reflect.Type) ([]tagged, error) {
	if known, ok := taggedByType.Load(t); ok {
		return known.([]tagged), nil
	}
	var all []tagged
	seen := map[[2]string]bool{}
	for _, f := range reflect.VisibleFields(t) {
		tag, ok := f.Tag.Lookup("segivf")
		if !ok {
			continue
		}
		part, column, named := strings.Cut(tag, ",")
		value, err := reflect.New(t).Elem().FieldByIndexErr(f.Index)
		switch {
		case err != nil || !value.CanSet():
			return nil, fmt.Errorf("%v.%s has a segivf tag, but is unexported or behind an embedded pointer", t, f.Name)
		case !suits(part, value) || named && part != "vector":
			return nil, fmt.Errorf(`%v.%s, a %v, can't have the tag %q: "id" is for a string or an integer, `+
				`"score" for a float, and "vector" or "vector,COLUMN" for a []float32, a [][]float32 or a SparseVector`,
				t, f.Name, f.Type, tag)
		case seen[[2]string{part, column}]:
			return nil, fmt.Errorf("%v has two fields with the tag %q", t, tag)
		}
		seen[[2]string{part, column}] = true
		key := keyOf(f)
		all = append(all, tagged{index: f.Index, key: key, others: keysLike(t, key), part: part, column: column})
	}
	taggedByType.Store(t, all)
	return all, nil
}

func keyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return cmp.Or(key, f.Name)
}

func keysLike(t reflect.Type, key string) (keys []string) {
	for _, f := range reflect.VisibleFields(t) {
		if _, isTagged := f.Tag.Lookup("segivf"); !isTagged && f.IsExported() && strings.EqualFold(keyOf(f), key) {
			keys = append(keys, keyOf(f))
		}
	}
	return keys
}

func suits(part string, v reflect.Value) bool {
	switch part {
	case "id":
		return v.Kind() == reflect.String || v.CanInt() || v.CanUint()
	case "score":
		return v.CanFloat()
	case "vector":
		return denseType.AssignableTo(v.Type()) || multiType.AssignableTo(v.Type()) || v.Type() == sparseType
	}
	return false
}

func (d *Doc) fill(v reflect.Value) error {
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct {
		return errors.New("it is neither a struct nor a pointer to one")
	}
	all, err := taggedFields(v.Type())
	if err != nil {
		return err
	}
	rest := reflect.New(v.Type())
	rest.Elem().Set(v)
	for _, f := range all {
		d.take(f, v.FieldByIndex(f.index))
		rest.Elem().FieldByIndex(f.index).SetZero()
	}
	if d.ID == "" {
		return fmt.Errorf("%v needs a field with the tag `segivf:\"id\"` that is not empty", v.Type())
	}
	plain, err := fields.Plain(rest.Interface())
	if err != nil {
		return err
	}
	var isObject bool
	d.Fields, isObject = plain.(map[string]any)
	if !isObject {
		return fmt.Errorf("%v is not written as a JSON object", v.Type())
	}
	for _, f := range all {
		if !slices.Contains(f.others, f.key) {
			delete(d.Fields, f.key)
		}
	}
	return nil
}

func (d *Doc) take(f tagged, v reflect.Value) {
	switch {
	case f.part == "id" && v.CanInt():
		d.ID = strconv.FormatInt(v.Int(), 10)
	case f.part == "id" && v.CanUint():
		d.ID = strconv.FormatUint(v.Uint(), 10)
	case f.part == "id":
		d.ID = v.String()
	case f.part == "score":
	case v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0:
		if d.Vectors == nil {
			d.Vectors = map[string][]float32{} // it is meant to have none
		}
	case v.Type() == sparseType:
		put(&d.Sparse, f.column, v.Interface().(SparseVector))
	case multiType.AssignableTo(v.Type()):
		put(&d.Multivectors, f.column, v.Convert(multiType).Interface().([][]float32))
	case f.column == "":
		d.Vector = v.Convert(denseType).Interface().([]float32)
	default:
		put(&d.Vectors, f.column, v.Convert(denseType).Interface().([]float32))
	}
}

func (d *Doc) decode(into any, score float32) error {
	v := reflect.ValueOf(into)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return errs.Invalid("Decode needs a pointer to a struct, not %T", into)
	}
	all, err := taggedFields(v.Elem().Type())
	if err != nil {
		return errs.Invalid("%w", err)
	}
	decoded := reflect.New(v.Elem().Type()) // so that an error leaves into as it was
	err = unmarshalFields(d.Fields, all, decoded.Interface())
	for i := 0; i < len(all) && err == nil; i++ {
		err = d.give(all[i], decoded.Elem().FieldByIndex(all[i].index), score)
	}
	if err != nil {
		return errs.Invalid("document %.64q: %w", d.ID, err)
	}
	v.Elem().Set(decoded.Elem())
	return nil
}

// unmarshalFields passes over the stored fields that encoding/json would put in tagged ones.
func unmarshalFields(stored map[string]any, all []tagged, into any) error {
	rest := make(map[string]any, len(stored))
	for key, value := range stored {
		rest[key] = value
		for _, f := range all {
			if strings.EqualFold(key, f.key) && !slices.Contains(f.others, key) {
				delete(rest, key)
			}
		}
	}
	text, err := json.Marshal(rest)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func (d *Doc) give(f tagged, v reflect.Value, score float32) error {
	switch {
	case f.part == "id" && v.CanInt():
		n, err := strconv.ParseInt(d.ID, 10, v.Type().Bits())
		v.SetInt(n)
		return err
	case f.part == "id" && v.CanUint():
		n, err := strconv.ParseUint(d.ID, 10, v.Type().Bits())
		v.SetUint(n)
		return err
	case f.part == "id":
		v.SetString(d.ID)
	case f.part == "score":
		v.SetFloat(float64(score))
	case v.Type() == sparseType:
		v.Set(reflect.ValueOf(d.Sparse[f.column]))
	case multiType.AssignableTo(v.Type()):
		v.Set(reflect.ValueOf(d.Multivectors[f.column]))
	case f.column == "" && d.Vector != nil:
		v.Set(reflect.ValueOf(d.Vector))
	default:
		v.Set(reflect.ValueOf(d.Vectors[f.column]))
	}
	return nil
}
