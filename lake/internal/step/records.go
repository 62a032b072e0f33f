package step

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

// Stage is a step that a scheduler runs once for each task. Each run is given Shared, its task, and the records that
// the stage before addressed to it, in their order. A stage without tasks runs wherever its input is.
type Stage struct {
	Step string
	// Shared and a task between them have the fields of a request.
	Shared any
	Tasks  []any
}

// MarshalJSON gives the parts of requests as bytes, so that no scheduler parses them.
func (s Stage) MarshalJSON() ([]byte, error) {
	parts := make([][]byte, 1+len(s.Tasks))
	for i, part := range append([]any{s.Shared}, s.Tasks...) {
		data, err := json.Marshal(part)
		if err != nil {
			return nil, err
		}
		parts[i] = data
	}
	return json.Marshal(map[string]any{"step": s.Step, "shared": parts[0], "tasks": parts[1:]})
}

// Decode reads JSON, and refuses fields that into lacks.
func Decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // Partition values may be integers past 2^53.
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Address says which task of the next stage gets a record, and where among its others.
type Address struct {
	Task  int32
	Order int64
}

// Record is bytes that a scheduler moves without reading them.
type Record struct {
	Address
	Data []byte
}

type header struct {
	Address
	Length uint32
}

// Pipe is a run's input and output.
type Pipe struct {
	In  io.Reader
	Out io.Writer
}

// Read returns io.EOF after the last record.
func (p Pipe) Read() (Record, error) {
	var h header
	if err := binary.Read(p.In, binary.BigEndian, &h); err != nil {
		return Record{}, err
	}
	r := Record{h.Address, make([]byte, h.Length)}
	if n, _ := io.ReadFull(p.In, r.Data); n < len(r.Data) {
		return Record{}, fmt.Errorf("a record ends after %d of its %d bytes", n, h.Length)
	}
	return r, nil
}

// Records yields the rest of the input. It ends after an error.
func (p Pipe) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for {
			r, err := p.Read()
			if errors.Is(err, io.EOF) || !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// Each calls visit for the rest of the input, until it fails.
func (p Pipe) Each(visit func(Record) error) error {
	for r, err := range p.Records() {
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Write adds a record to the output.
func (p Pipe) Write(r Record) error {
	if err := binary.Write(p.Out, binary.BigEndian, header{r.Address, uint32(len(r.Data))}); err != nil {
		return err
	}
	_, err := p.Out.Write(r.Data)
	return err
}

// Send writes a value as JSON.
func (p Pipe) Send(to Address, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return p.Write(Record{to, data})
}
