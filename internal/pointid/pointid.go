// Package pointid spells the ids of Qdrant's points, which are unsigned integers and UUIDs.
//
// A client writes one as 42 or 550e8400-e29b-41d4-a716-446655440000. Its padded spelling is 00000000000000000042 or
// uuid:550e8400-e29b-41d4-a716-446655440000, whose byte order is Qdrant's scroll order. Any other id has an alias,
// which is a UUID.
package pointid

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // a version 5 UUID is defined by it
	"encoding/hex"
	"strconv"
	"strings"
)

const (
	zeros = "00000000000000000000"
	// UUIDPrefix starts the padded spelling of a UUID.
	UUIDPrefix = "uuid:"
	// Field is the payload key under which a point that has an alias shows its own id.
	Field = "segivf_id"

	uuidLength = 36
	versionAt  = 14 // in a UUID's text
)

// IsCollection reports whether a checkpoint marks an index whose ids are stored padded.
func IsCollection(checkpoint []byte) bool {
	return bytes.HasPrefix(checkpoint, []byte(`{"segivf_collection":`))
}

func isNumber(text string) bool {
	notDigit := func(r rune) bool { return r < '0' || r > '9' }
	if text == "" || len(text) > len(zeros) || strings.ContainsFunc(text, notDigit) { // which spares making an error
		return false
	}
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil
}

func isUUID(text string) bool {
	if len(text) != uuidLength {
		return false
	}
	for i, c := range []byte(text) {
		isHex := '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
		if hyphenAt := i == 8 || i == 13 || i == 18 || i == 23; hyphenAt && c != '-' || !hyphenAt && !isHex {
			return false
		}
	}
	return true
}

// Pad returns the padded spelling of an id that is written just as a client would be shown it.
func Pad(id string) (padded string, ok bool) {
	switch {
	case isNumber(id) && (id[0] != '0' || id == "0"):
		return zeros[len(id):] + id, true
	case isUUID(id):
		return UUIDPrefix + id, true
	}
	return id, false
}

// Unpad is the inverse of Pad.
func Unpad(padded string) (id string, ok bool) {
	if len(padded) == len(zeros) && isNumber(padded) {
		return padded[min(len(padded)-len(strings.TrimLeft(padded, "0")), len(padded)-1):], true
	}
	if id, found := strings.CutPrefix(padded, UUIDPrefix); found && isUUID(id) {
		return id, true
	}
	return padded, false
}

// Normalise returns a UUID in upper case or without hyphens as a client would be shown it, and other ids as they are.
func Normalise(id string) string {
	uuid := id
	if len(id) == uuidLength-4 {
		uuid = hyphenate(id)
	}
	if len(uuid) == uuidLength && isUUID(strings.ToLower(uuid)) {
		return strings.ToLower(uuid)
	}
	return id
}

func hyphenate(digits string) string {
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}

// namespace is that of URLs in RFC 9562, which every library has a name for.
const namespace = "\x6b\xa7\xb8\x11\x9d\xad\x11\xd1\x80\xb4\x00\xc0\x4f\xd4\x30\xc8"

// Digest returns the bytes of an id's alias: the version 5 UUID of the URL segivf:ID.
func Digest(id []byte) [16]byte {
	sum := sha1.Sum(append(append(make([]byte, 0, 128), namespace+"segivf:"...), id...)) //nolint:gosec // as above
	sum[6], sum[8] = sum[6]&0x0f|0x50, sum[8]&0x3f|0x80
	return [16]byte(sum[:16])
}

// Alias returns the UUID that stands for an id.
func Alias(id string) string {
	digest := Digest([]byte(id))
	return hyphenate(hex.EncodeToString(digest[:]))
}

// AliasDigest returns the bytes of a UUID, in either spelling, if it could be an alias.
func AliasDigest(id string) (digest [16]byte, ok bool) {
	id = strings.TrimPrefix(id, UUIDPrefix)
	if len(id) != uuidLength || id[versionAt] != '5' || !isUUID(id) {
		return digest, false
	}
	_, err := hex.Decode(digest[:], []byte(strings.ReplaceAll(id, "-", "")))
	return digest, err == nil
}

// NeedsAlias reports whether a stored id is no point's. padded says how its index spells those that are.
func NeedsAlias(stored string, padded bool) bool {
	if padded {
		_, ok := Unpad(stored)
		return !ok
	}
	return !isUUID(stored) && (!isNumber(stored) || stored[0] == '0' && stored != "0")
}
