package qdrant

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// ID is a point's id as the engine stores it: a number padded to 20 digits, or "uuid:" and
// the canonical UUID. Byte order is then Qdrant's scroll order. The zero ID is JSON's null.
type ID string

const (
	zeros      = "00000000000000000000"
	uuidPrefix = "uuid:"
)

// ParseID reads an id from a URL, where a number has no quotes to tell it from a UUID.
func ParseID(text string) (ID, error) {
	if id, ok := numberID(text); ok {
		return id, nil
	}
	return uuidID(text)
}

func numberID(text string) (ID, bool) {
	if _, err := strconv.ParseUint(text, 10, 64); err != nil || len(text) > len(zeros) {
		return "", false
	}
	return ID(zeros[len(text):] + text), true
}

func uuidID(text string) (ID, error) {
	u, err := uuid.Parse(text)
	if err != nil || uuid.Validate(text) != nil { // Parse takes any two characters for braces
		return "", badID(strconv.Quote(text))
	}
	return ID(uuidPrefix + u.String()), nil
}

func badID(text string) error {
	return Invalid("%.60s is not a valid point id: use an unsigned integer or a UUID", text)
}

// UnmarshalJSONFrom reads an unsigned integer or a UUID.
func (id *ID) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() == '"' {
		*id, err = uuidID(token.String())
		return err
	}
	var ok bool
	if *id, ok = numberID(token.String()); !ok {
		return badID(token.String())
	}
	return nil
}

// MarshalJSONTo writes the id as Qdrant does. One that another program stored is a string.
func (id ID) MarshalJSONTo(e *jsontext.Encoder) error {
	if id == "" {
		return e.WriteToken(jsontext.Null)
	}
	if n, ok := id.number(); ok {
		return e.WriteToken(jsontext.Uint(n))
	}
	return e.WriteToken(jsontext.String(id.String()))
}

func (id ID) number() (uint64, bool) {
	if len(id) != len(zeros) {
		return 0, false
	}
	n, err := strconv.ParseUint(string(id), 10, 64)
	return n, err == nil
}

// String returns the id as a client knows it.
func (id ID) String() string {
	if n, ok := id.number(); ok {
		return strconv.FormatUint(n, 10)
	}
	return strings.TrimPrefix(string(id), uuidPrefix)
}

// stored returns ids as the engine takes them.
func stored(ids []ID) []string {
	out := make([]string, len(ids))
	for i, id := range ids {
		out[i] = string(id)
	}
	return out
}
