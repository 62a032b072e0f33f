package service

import (
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/segivf/segivf/internal/pointid"
)

// ID is a point's id as a collection stores it: a number padded to 20 digits, or "uuid:" and
// the canonical UUID. Byte order is then Qdrant's scroll order. The zero ID is none.
type ID string

// NumberID reads an unsigned integer in decimal.
func NumberID(text string) (ID, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return "", badID(text)
	}
	padded, _ := pointid.Pad(strconv.FormatUint(n, 10))
	return ID(padded), nil
}

// UUID reads a UUID in any spelling.
func UUID(text string) (ID, error) {
	u, err := uuid.Parse(text)
	if err != nil || uuid.Validate(text) != nil { // Parse takes any two characters for braces
		return "", badID(strconv.Quote(text))
	}
	return ID(pointid.UUIDPrefix + u.String()), nil
}

func badID(text string) error {
	return Invalid.Errorf("%.60s is not a valid point id: use an unsigned integer or a UUID", text)
}

// Number returns the id's number, if it is one.
func (id ID) Number() (uint64, bool) {
	if strings.HasPrefix(string(id), pointid.UUIDPrefix) || id == "" {
		return 0, false
	}
	n, err := strconv.ParseUint(string(id), 10, 64)
	return n, err == nil
}

// String returns the id as a client knows it.
func (id ID) String() string {
	text, _ := pointid.Unpad(string(id))
	return text
}
