package postings

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/text"
)

// occurrence is a term's position, or the bits of its weight, in a row.
type occurrence struct{ row, value uint32 }

// token is an occurrence whose row is known from where it lies.
type token struct{ term, value uint32 }

// slot is a place in the inverter's hash table. Most terms are told apart by key and size alone.
type slot struct {
	key        uint64
	size, term uint32 // size is 0 if the slot is free
}

// inverter gathers documents, and turns them into a run.
type inverter struct {
	slots  []slot // at most half full
	seed   maphash.Seed
	salt   uint64
	text   []byte   // the terms, end to end
	ends   []uint32 // of each term in text, after a 0
	chunks [][]token
	tokens int
	rows   []rowEnd
}

// rowEnd says how many tokens there are up to the end of a row.
type rowEnd struct{ row, tokens uint32 }

// The sizes that the inverter starts with, which keep a small build cheap, and that of its largest chunk of tokens.
const (
	firstSlots = 1 << 8
	firstChunk = 1 << 8
	lastChunk  = 1 << 16
)

func newInverter() *inverter {
	return &inverter{
		slots: make([]slot, firstSlots), seed: maphash.MakeSeed(), salt: rand.Uint64(),
		ends: []uint32{0}, chunks: [][]token{make([]token, 0, firstChunk)},
	}
}

// heap is about how much memory the inverter holds, with what sealing it will add.
func (v *inverter) heap() int64 {
	return int64(8*v.tokens + 16*len(v.slots) + cap(v.text) + 28*len(v.ends) + 8*cap(v.rows))
}

func (v *inverter) term(id uint32) []byte { return v.text[v.ends[id]:v.ends[id+1]] }

func (v *inverter) hash(key uint64, term []byte) uint64 {
	if len(term) > 8 {
		return maphash.Bytes(v.seed, term)
	}
	const odd = 0x9E3779B97F4A7C15
	high, low := bits.Mul64(key^v.salt, odd)
	return (high ^ low) * odd >> 32
}

// number returns a term's number, and gives a new term the next.
func (v *inverter) number(term []byte) uint32 {
	key, mask := keyOf(term), uint64(len(v.slots)-1)
	for at := v.hash(key, term); ; at++ {
		s := &v.slots[at&mask]
		if s.key == key && int(s.size) == len(term) && (len(term) <= 8 || bytes.Equal(v.term(s.term), term)) {
			return s.term
		}
		if s.size == 0 {
			id := uint32(len(v.ends) - 1)
			*s = slot{key, uint32(len(term)), id}
			v.text = append(v.text, term...)
			v.ends = append(v.ends, uint32(len(v.text)))
			if 2*len(v.ends) > len(v.slots) {
				v.grow()
			}
			return id
		}
	}
}

func (v *inverter) grow() {
	old := v.slots
	v.slots = make([]slot, 2*len(old))
	mask := uint64(len(v.slots) - 1)
	for _, s := range old {
		if s.size != 0 {
			at := v.hash(s.key, v.term(s.term))
			for v.slots[at&mask].size != 0 {
				at++
			}
			v.slots[at&mask] = s
		}
	}
}

func (v *inverter) push(term []byte, value uint32) {
	chunk := &v.chunks[len(v.chunks)-1]
	if len(*chunk) == cap(*chunk) {
		v.chunks = append(v.chunks, make([]token, 0, min(2*cap(*chunk), lastChunk)))
		chunk = &v.chunks[len(v.chunks)-1]
	}
	*chunk = append(*chunk, token{v.number(term), value})
	v.tokens++
}

// add takes a row's document, and returns its length.
func (v *inverter) add(kind Kind, row int, document []byte) (length uint16, err error) {
	if kind == Sparse {
		length = uint16(len(document) / sparseEntrySize)
		for ; len(document) >= sparseEntrySize; document = document[sparseEntrySize:] {
			v.push(document[:4], binary.BigEndian.Uint32(document[4:]))
		}
	} else if len(document) >= 2 {
		length = binary.LittleEndian.Uint16(document)
		document = v.addTokens(document[2:])
	}
	if len(document) > 0 {
		return 0, errs.Invalid("row %d has a malformed document", row)
	}
	v.rows = append(v.rows, rowEnd{uint32(row), uint32(v.tokens)})
	return length, nil
}

// addTokens returns what it cannot read.
func (v *inverter) addTokens(tokens []byte) []byte {
	position := uint32(0)
	for len(tokens) > 0 {
		step, rest := uvarint(tokens)
		if step >= MaxWords || len(rest) == 0 || rest[0] == 0 || int(rest[0]) > min(len(rest)-1, text.MaxTermBytes) {
			break
		}
		position += uint32(step)
		end := 1 + int(rest[0])
		v.push(rest[1:end], position)
		tokens = rest[end:]
	}
	return tokens
}

// seal sorts what was added by term, into memory from alloc.
func (v *inverter) seal(kind Kind, alloc func(int64) ([]byte, error)) (*run, error) {
	terms := len(v.ends) - 1
	memory, err := alloc(int64(8*v.tokens + 8*terms + len(v.text)))
	if err != nil {
		return nil, err
	}
	r := &run{kind: kind, occurrences: view[occurrence](memory[:8*v.tokens])}
	memory = memory[8*v.tokens:]
	r.terms, r.text = view[runTerm](memory[:8*terms]), memory[8*terms:][:0]

	next := make([]uint32, terms) // first each term's count, and then where its next occurrence goes
	for _, chunk := range v.chunks {
		for _, t := range chunk {
			next[t.term]++
		}
	}
	sorted := slices.DeleteFunc(v.slots, func(s slot) bool { return s.size == 0 })
	slices.SortFunc(sorted, func(x, y slot) int {
		if x.key != y.key {
			return cmp.Compare(x.key, y.key)
		}
		return bytes.Compare(v.term(x.term), v.term(y.term))
	})
	start := uint32(0)
	for i, s := range sorted {
		r.text = append(r.text, v.term(s.term)...)
		r.terms[i] = runTerm{s.size, next[s.term]}
		next[s.term], start = start, start+next[s.term]
	}
	rows, done := v.rows, uint32(0)
	for _, chunk := range v.chunks {
		for _, t := range chunk {
			for rows[0].tokens == done {
				rows = rows[1:]
			}
			r.occurrences[next[t.term]] = occurrence{rows[0].row, t.value}
			next[t.term]++
			done++
		}
	}
	return r, nil
}

type runTerm struct{ size, occurrences uint32 }

// run is the postings of some new rows, as a source.
type run struct {
	kind        Kind
	terms       []runTerm // these three hold what lies after the current term
	text        []byte
	occurrences []occurrence
	current     []occurrence
}

func (r *run) nextTerm() []byte {
	if len(r.terms) == 0 {
		return nil
	}
	t := r.terms[0]
	term := r.text[:t.size]
	r.current = r.occurrences[:t.occurrences]
	r.terms, r.text, r.occurrences = r.terms[1:], r.text[t.size:], r.occurrences[t.occurrences:]
	return term
}

func (r *run) copyBefore(e *encoder, limit uint32) uint32 {
	list := r.current
	for len(list) > 0 && list[0].row < limit {
		row, value, n := list[0].row, list[0].value, 1
		if r.kind == Text {
			e.steps = append(e.steps, value)
			for ; n < len(list) && list[n].row == row; n++ {
				e.steps = append(e.steps, list[n].value-list[n-1].value)
			}
			value = uint32(n - 1)
		}
		e.add(row, value)
		list = list[n:]
	}
	r.current = list
	if len(list) == 0 {
		return noRow
	}
	return list[0].row
}

func (r *run) err() error { return nil }
