package service

import (
	"errors"
	"fmt"
)

// openLookups fixes the state of each collection that some searches look points up in. It holds none of them open,
// and comes before the call's own is opened, so a call never waits for one collection while it holds another.
func (c *Call) openLookups(searches []Search) error {
	for i := range searches {
		s := &searches[i]
		err := s.Walk(func(stage *Stage) error {
			if stage.LookupFrom == nil {
				return nil
			}
			return c.openLookup(stage.LookupFrom.Collection)
		})
		if err == nil && s.WithLookup != nil {
			err = c.openLookup(s.WithLookup.Collection)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) openLookup(name string) error {
	if c.lookups[name] != nil {
		return nil
	}
	if len(c.lookups) == MaxLookups {
		return OutOfBounds.Errorf("the request looks points up in more than %d collections", MaxLookups)
	}
	other := c.service.Begin(c.ctx, name, c.spend)
	other.since = c.since
	put(&c.lookups, name, other)
	defer other.Leave()
	switch err := other.read(); {
	case err == nil:
		return nil
	case errors.Is(err, errAbsent):
		return NotFound.Errorf("Not found: Collection %.255s not found", name)
	default:
		return other.Describe(err)
	}
}

// lookup returns the call that reads a collection that openLookups has seen, which may be this call.
func (c *Call) lookup(name string) *Call {
	if other := c.lookups[name]; other.name != c.name {
		return other
	}
	return c
}

// point gives the point whose id is a group's key, if there is one.
func (c *Call) point(with *WithLookup, key any) Points {
	parse := NumberID
	if _, ok := key.(string); ok {
		parse = UUID
	}
	id, err := parse(fmt.Sprint(key))
	if err != nil {
		return func(func(Point) error) error { return nil }
	}
	return func(emit func(Point) error) error { return c.lookup(with.Collection).fetch(id, with.View, emit) }
}
