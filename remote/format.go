package remote

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// What lies under an index's path.
const (
	commitsFolder = "commits"
	dataFolder    = "data"
	leaseFolder   = ".lease"
	probeObject   = ".conditional-put"
)

// lastNumber is what a number is subtracted from in its object's name, so that a listing starts with the newest.
const lastNumber = 9_999_999_999_999_999

func numberName(number uint64) string { return fmt.Sprintf("%016d", lastNumber-number) }

// numberOf returns 0 for a name that is no number's.
func numberOf(name string) uint64 {
	inverse, err := strconv.ParseUint(name, 10, 64)
	if err != nil || len(name) != 16 {
		return 0
	}
	return lastNumber - inverse
}

// dataName is the name of a file's object. No two writers have one term, so none can touch a later one's objects.
func dataName(term uint64, file string) string { return fmt.Sprintf("%d-%s", term, file) }

// termOf returns 0 for a name that is no file's object.
func termOf(name string) uint64 {
	before, file, _ := strings.Cut(name, "-")
	term, err := strconv.ParseUint(before, 10, 64)
	if err != nil || !segment.Owned(file) {
		return 0
	}
	return term
}

const (
	magic    = "SEGIVFCO"
	version  = 1
	headSize = len(magic) + 8 // with the version, and the size of the metadata
	sumSize  = 8
)

// maxChain bounds the objects that make up one state. More would restate a log less often, and make opening
// read more objects.
const maxChain = 64

var le = binary.LittleEndian

// A commit is a numbered object. A base holds a whole state, and any other adds a record to the log.
type commit struct {
	Number uint64     `json:"number"`
	Writer segment.ID `json:"writer"`
	Base   uint64     `json:"base"`
	// Previous is the checksum of the commit before, if this is no base.
	Previous segment.ID `json:"previous,omitzero"`
	contents

	body []byte // the manifest and the log, or a record
	sum  segment.ID
}

// contents is what only a base says.
type contents struct {
	Closed   bool             `json:"closed,omitzero"`
	Manifest string           `json:"manifest,omitzero"` // empty where there is no index
	Log      string           `json:"log,omitzero"`
	Files    map[string]entry `json:"files,omitzero"`
	// Retired has the objects that earlier commits listed, with the Unix millisecond at which each was dropped.
	Retired map[string]int64 `json:"retired,omitzero"`
}

// An entry describes a file.
type entry struct {
	Term uint64 `json:"term,omitzero"` // of its object; 0 for the manifest and the log, which have none
	Size int64  `json:"size"`
	Time int64  `json:"time"` // the Unix millisecond at which it was written
}

// encode returns the commit's object, and sets its checksum.
func (c *commit) encode() []byte {
	meta, _ := json.Marshal(c) // it has nothing that can fail
	data := make([]byte, 0, headSize+len(meta)+len(c.body)+sumSize)
	data = le.AppendUint32(le.AppendUint32(append(data, magic...), version), uint32(len(meta)))
	data = append(append(data, meta...), c.body...)
	c.sum = segment.ID(xxhash.Sum64(data))
	return le.AppendUint64(data, uint64(c.sum))
}

// decode reads the object of a number. url is for messages.
func decode(url string, number uint64, data []byte) (*commit, error) {
	end := len(data) - sumSize
	if end < headSize || string(data[:len(magic)]) != magic || xxhash.Sum64(data[:end]) != le.Uint64(data[end:]) {
		return nil, errs.Corrupt(url, "it is no commit, or fails its checksum")
	}
	if found := le.Uint32(data[len(magic):]); found != version {
		return nil, fmt.Errorf("%s has version %d of the format, and needs a newer release", url, found)
	}
	c, rest, size := new(commit), data[headSize:end:end], int64(le.Uint32(data[len(magic)+4:]))
	if size > int64(len(rest)) || json.Unmarshal(rest[:size], c) != nil {
		return nil, errs.Corrupt(url, "its metadata cannot be read")
	}
	c.body, c.sum = rest[size:], segment.ID(le.Uint64(data[end:]))
	if c.Number != number || c.Base == 0 || c.Base > number || number-c.Base >= maxChain {
		return nil, errs.Corrupt(url, "it was written as commit %d, on the base %d", c.Number, c.Base)
	}
	for name, e := range c.Files {
		inline := name == c.Manifest || name == c.Log
		if !segment.Owned(name) || e.Size < 0 || inline != (e.Term == 0) || inline && e.Size > int64(len(c.body)) {
			return nil, errs.Corrupt(url, "it lists the file %.80q wrongly", name)
		}
	}
	return c, nil
}
