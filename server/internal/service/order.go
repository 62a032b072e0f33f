package service

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/segivf/segivf"
)

// Order sorts points by the numbers or the datetimes at a key.
type Order struct {
	Key        Path
	Descending bool
	From       any // nil, a number or a time.Time
}

// engineOrder narrows an order to the type of its key's index, if there is one.
func (c *Call) engineOrder(o Order) segivf.Order {
	order := segivf.Order{Path: o.Key.Engine(), Descending: o.Descending, From: o.From}
	first, last := any(nil), any(nil)
	switch index := c.settings.Indexes[o.Key.String()]; {
	case index.is("integer", "float"):
		first, last = math.Inf(-1), math.Inf(1)
	case index.is("datetime"):
		first, last = firstTime, lastTime
		if microseconds, ok := o.From.(int64); ok { // as an order value gives it
			order.From = time.UnixMicro(microseconds)
		}
	}
	if o.Descending {
		first = last
	}
	order.From = cmp.Or(order.From, first)
	return order
}

// orderValue returns what a point shows of the value by which it was sorted: an int64 or a float64.
func (c *Call) orderValue(o Order, value any) any {
	switch v := value.(type) {
	case time.Time:
		return v.UnixMicro()
	case uint64:
		return float64(v)
	case int64:
		if c.settings.Indexes[o.Key.String()].is("float") {
			return float64(v)
		}
	}
	return value
}

// What a walk over a field's values takes for each point of the collection, in bytes, at worst.
const (
	listedRowCost = 4   // if the field index lists them
	readRowCost   = 100 // if the key picks an element of a list, which takes reading every point
)

func (c *Call) spendOnWalk(key Path) error {
	cost := listedRowCost
	if slices.ContainsFunc(key, func(s step) bool { return s.index >= 0 }) {
		cost = readRowCost
	}
	return c.spendAtPeak(&c.walked, cost*int(c.rows.Load()))
}

// ScrollBy returns up to limit points that match, in an order. A point comes once for each value that it has.
func (c *Call) ScrollBy(o Order, limit int, f Filter, v View) (Points, error) {
	if err := cmp.Or(Within("limit", limit, 1, math.MaxInt), c.read()); err != nil {
		return nil, err
	}
	filter, err := c.compileRead(f, limit)
	return func(emit func(Point) error) error {
		for sorted, err := range c.snapshot.ScrollBy(c.ctx, c.engineOrder(o), v.scroll(filter)) {
			if err != nil {
				return err
			}
			err = c.send(sorted.Doc, v, func(p Point) error {
				p.OrderValue = c.orderValue(o, sorted.Value)
				return emit(p)
			})
			limit--
			if err != nil || limit == 0 {
				return err
			}
		}
		return nil
	}, cmp.Or(c.hasColumns(v.Vectors.Names...), err, c.spendOnWalk(o.Key))
}
