package service

import (
	"context"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// configureVectors checks the change to each named vector, and keeps its tuning in s.
func (c *Call) configureVectors(s *settings, config Config) error {
	for name := range config.IDF {
		if err := c.hasColumns(name); err != nil {
			return err
		}
		if kind := c.columns[name].Kind; kind != segivf.SparseColumn {
			return Invalid.Errorf("Wrong input: %.255q is a %v vector, whose modifier can't be set", name, kind)
		}
	}
	for name, tuning := range config.Sparse {
		if err := c.hasColumns(name); err != nil {
			return err
		}
		if c.columns[name].Dim > 0 {
			return Invalid.Errorf("Wrong input: %.255q is not a sparse vector", name)
		}
		s.tuneVector(name, tuning)
	}
	for name, tuning := range config.Dense {
		if c.columns[name].Dim > 0 { // tuning has no effect, so that of no vector does no harm
			s.tuneVector(name, tuning)
		}
	}
	return nil
}

func (c *Call) setModifiers(idf map[string]bool) alteration {
	return func(ctx context.Context) error {
		for name, on := range idf {
			if err := hidden.Of(c.index).SetIDF(ctx, name, on); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *settings) tuneVector(name string, tuning Payload) {
	if own := tuning.over(s.Vectors[name]); len(own) > 0 {
		put(&s.Vectors, name, own)
	} else {
		delete(s.Vectors, name)
	}
}

// AddVector adds a named vector, which no point has yet. It is no error if the same one is there.
func (c *Call) AddVector(name string, column segivf.Column, tuning Payload) (operation uint64, err error) {
	return c.changeColumns(func(s *settings) (alteration, error) {
		if old, exists := c.columns[name]; exists {
			if !sameVector(old, column) {
				const format = "Wrong input: Vector `%.255s` already exists with another configuration"
				return nil, Invalid.Errorf(format, name)
			}
			return nil, nil
		}
		delete(s.Vectors, name)
		s.tuneVector(name, tuning)
		return func(ctx context.Context) error { return c.index.AddColumn(ctx, name, column) }, nil
	})
}

// sameVector allows for a stored column that was quantized, which a new one can't ask for.
func sameVector(stored, asked segivf.Column) bool {
	if stored.Precision == segivf.Int8 && asked.Precision == segivf.Float32 {
		asked.Precision = segivf.Int8
	}
	return stored.Kind == asked.Kind && stored.IDF == asked.IDF &&
		stored.Dim == asked.Dim && stored.Metric == asked.Metric && stored.Precision == asked.Precision
}

// DeleteVector removes a named vector from the collection and all its points, if there is one.
func (c *Call) DeleteVector(name string) (operation uint64, err error) {
	return c.changeColumns(func(s *settings) (alteration, error) {
		if _, exists := c.columns[name]; !exists {
			return nil, nil
		}
		delete(s.Vectors, name)
		return func(ctx context.Context) error { return c.index.DropColumn(ctx, name) }, nil
	})
}

// sameColumns refuses a write whose vectors were checked against a column that has since been replaced.
func (ch *change) sameColumns() error {
	columns := *ch.lastColumns.Load()
	for _, name := range ch.vectors {
		if now := columns[name]; now.Dim > 0 && !sameVector(ch.columns[name], now) {
			return Conflict.Errorf("the vector %.255q was replaced during the request", name)
		}
	}
	return nil
}

// over merges the tuning into old, and returns the result. A member that is itself a Payload is merged in turn,
// a null deletes its member, and any other value replaces it.
func (p Payload) over(old map[string]any) Payload {
	if old == nil {
		old = map[string]any{}
	}
	for name, value := range p {
		switch value := value.(type) {
		case nil:
			delete(old, name)
		case Payload:
			inner, _ := old[name].(map[string]any)
			old[name] = map[string]any(value.over(inner))
		default:
			old[name] = value
		}
	}
	return old
}
