package lake

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/fields/where"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/step"
	"github.com/segivf/segivf/postings"
)

// batch is queries that are probed and finished together. A scheduler makes a search's first records of these, and
// addresses each by its partition and its number there.
type batch struct {
	// Vectors are little-endian float32 values.
	Vectors [][]byte `json:"vectors"`
	// Filters and Texts are nil, or have one for each query, which is "" for none.
	Filters []string `json:"filters,omitempty"`
	Texts   []string `json:"texts,omitempty"`
	// Values is nil, or has those of each filter's parameters.
	Values [][]any `json:"values,omitempty"`
	// Carried is the scheduler's own, and comes back with the answer.
	Carried json.RawMessage `json:"carried,omitempty"`
}

func (b *batch) queries(match segivf.Match) ([]search.Query, error) {
	if b.Filters != nil && len(b.Filters) != len(b.Vectors) || b.Texts != nil && len(b.Texts) != len(b.Vectors) {
		return nil, fmt.Errorf("%d queries have %d filters and %d texts", len(b.Vectors), len(b.Filters), len(b.Texts))
	}
	queries := make([]search.Query, len(b.Vectors))
	for i, data := range b.Vectors {
		q := &queries[i]
		q.Vector = make([]float32, len(data)/4)
		if _, err := binary.Decode(data, binary.LittleEndian, q.Vector); err != nil {
			return nil, err
		}
		if b.Filters != nil && b.Filters[i] != "" {
			q.Filter = where.Parse(b.Filters[i], b.values(i)...)
		}
		if b.Texts != nil {
			q.Text, q.Match = b.Texts[i], postings.Mode(match)
		}
	}
	return queries, nil
}

func (b *batch) values(query int) []any {
	if query >= len(b.Values) {
		return nil
	}
	return b.Values[query]
}

// only returns the queries at some positions.
func (b *batch) only(positions []int) *batch {
	return &batch{Vectors: pick(b.Vectors, positions), Texts: pick(b.Texts, positions),
		Filters: pick(b.Filters, positions), Values: pick(b.Values, positions)}
}

func pick[T any](list []T, positions []int) (picked []T) {
	for i := 0; list != nil && i < len(positions); i++ {
		picked = append(picked, list[positions[i]])
	}
	return picked
}

// batchID has a digest, so that a batch which comes out differently when Spark computes it again can't be taken
// for the same one.
type batchID struct {
	Partition int32
	Number    int64
	Digest    uint64
}

// to addresses one of n tasks from first on, which is the same for all records of the batch.
func (id batchID) to(first, n int) step.Address {
	task := int64(first) + (int64(id.Partition)+id.Number)%int64(n)
	return step.Address{Task: int32(task), Order: int64(id.Partition)<<32 | id.Number}
}

// parcel is a record between the stages of a search. It is a batch, a visit, or what a visit found.
type parcel struct {
	ID batchID
	// Batch comes with the Probes of earlier rounds, and with how many more this round is to bring.
	Batch   *batch `json:",omitempty"`
	Awaited int
	// Visit is the queries that one part is to be probed with, and Positions is their places in the batch.
	Visit     *batch          `json:",omitempty"`
	Positions []int           `json:",omitempty"`
	Probes    []search.Probed `json:",omitempty"`
}

// eachNewBatch reads a search's first records.
func eachNewBatch(pipe step.Pipe, visit func(parcel) error) error {
	return pipe.Each(func(r step.Record) error {
		p := parcel{ID: batchID{r.Task, r.Order, xxhash.Sum64(r.Data)}, Batch: new(batch)}
		if err := step.Decode(r.Data, p.Batch); err != nil {
			return err
		}
		return visit(p)
	})
}

func eachParcel(pipe step.Pipe, visit func(parcel) error) error {
	return pipe.Each(func(r step.Record) error {
		var p parcel
		if err := step.Decode(r.Data, &p); err != nil {
			return err
		}
		return visit(p)
	})
}

var errQueriesChanged = errors.New("the queries changed when Spark computed them again: persist their DataFrame")

// eachProbedBatch ends a round: it adds to each batch what its visits have found. Their records come together.
func eachProbedBatch(pipe step.Pipe, visit func(parcel) error) error {
	var whole *parcel
	flush := func() error {
		switch {
		case whole == nil:
			return nil
		case whole.Batch == nil || whole.Awaited != 0:
			return errQueriesChanged
		}
		return visit(*whole)
	}
	err := eachParcel(pipe, func(p parcel) error {
		if whole == nil || whole.ID != p.ID {
			if err := flush(); err != nil {
				return err
			}
			whole = &parcel{ID: p.ID}
		}
		whole.Probes = append(whole.Probes, p.Probes...)
		if p.Batch == nil {
			whole.Awaited--
		} else {
			whole.Batch, whole.Awaited = p.Batch, whole.Awaited+p.Awaited
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
