package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/parent"
)

// A request is the text of a call, with the members of every operation. The call's data holds the numbers of each of
// Blocks, and then the bytes of the ids, or of a single search's words.
type request struct {
	Op      string
	Rows    int // or queries
	Blocks  []block
	IDSizes []int

	// Opening, closing and upkeep
	Path     string
	Columns  map[string]columnRequest
	ReadOnly bool
	Discard  bool
	Keep     int

	// Buckets
	TakeOver  bool
	CacheDir  string
	CacheSize uint32 // in MiB

	// Writing
	Values                               []map[string]any // each row's fields
	TextIDs                              bool
	Paths                                []string
	Packed                               map[string]int
	Name, IDColumn, VectorColumn, Format string

	// Reading
	Texts                   []string
	Column, Match           string
	K                       int
	Recall                  float64
	Exact                   bool
	Where                   *string
	Params                  any // a list or an object
	NoFields, Vectors       bool
	OnlyFields, OnlyVectors []string

	text   string        // that it was read from, if it is a search
	filter segivf.Filter // from Where and Params
}

func readRequest(text []byte) (r *request, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return nil, badInput{err}
	}
	if r.Op == "search" {
		r.text = string(text)
	}
	if r.Where != nil {
		r.filter, err = bind(*r.Where, r.Params)
	}
	return r, err
}

// A columnRequest is a column whose kind goes by its name.
type columnRequest struct {
	segivf.Column
	Kind string
}

func (c columnRequest) column() (segivf.Column, error) {
	for kind := range segivf.MultivectorColumn + 1 {
		if c.Kind == kind.String() || c.Kind == "" {
			c.Column.Kind = kind
			return c.Column, nil
		}
	}
	return c.Column, invalid("a column's kind is dense, text, sparse or multivector, not %q", c.Kind)
}

// A block describes the vectors of all rows in one column.
type block struct {
	Column *string // nil for the index's only column of the kind
	Kind   segivf.Kind
	Dim    int
	Counts []int // of each row's vectors, or of its sparse values; nil if every row has one
}

// A value is what one row has in a block.
type value struct {
	numbers []float32
	indices []uint32 // of a sparse vector
}

func (v value) sparse() segivf.SparseVector {
	return segivf.SparseVector{Indices: v.indices, Values: v.numbers}
}

func (v value) multivector(dim int) [][]float32 {
	return slices.AppendSeq([][]float32{}, slices.Chunk(v.numbers, max(dim, 1)))
}

// take returns the next bytes of the call's data. The package has checked their sizes.
func (c *call) take(size int) []byte {
	taken := c.data[:size]
	c.data = c.data[size:]
	return taken
}

// nextValue takes a row's value from the call's data, which has the blocks one after another.
func (c *call) nextValue(b *block, row int) (v value) {
	const numberSize = 4
	count := 1
	if b.Counts != nil {
		count = b.Counts[row]
	}
	if b.Kind == segivf.SparseColumn {
		v.indices = parent.Numbers[uint32](c.take(count * numberSize))
	} else {
		count *= b.Dim
	}
	v.numbers = parent.Numbers[float32](c.take(count * numberSize))
	return v
}

// ids takes the rest of the call's data.
func (c *call) ids() []string {
	all, ids := string(c.data), make([]string, len(c.IDSizes))
	for i, size := range c.IDSizes {
		ids[i], all = all[:size], all[size:]
	}
	return ids
}

func bind(where string, params any) (segivf.Filter, error) {
	var values []any
	switch params := params.(type) {
	case []any:
		values = withTimes(params).([]any)
	case map[string]any:
		for name, param := range params {
			params[name] = withTimes(param)
		}
		values = []any{params}
	}
	f, err := segivf.BindFilter(where, values...)
	if err != nil {
		return f, fmt.Errorf("where: %w", err)
	}
	return f, nil
}

// withTimes replaces each {"time": "..."} in a parameter, which is how a datetime comes.
func withTimes(param any) any {
	switch v := param.(type) {
	case []any:
		for i := range v {
			v[i] = withTimes(v[i])
		}
	case map[string]any:
		text, _ := v["time"].(string)
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return t
		}
	}
	return param
}
