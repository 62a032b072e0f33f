package service

import (
	"cmp"
	"iter"
	"math"

	"github.com/segivf/segivf"
)

// Point is a point to write, or the parts of one that a View shows.
type Point struct {
	ID      ID
	Vectors Vectors
	Payload Payload
	Score   float32 // of a hit
	// OrderValue is the int64 or the float64 by which the point was sorted, or nil.
	OrderValue any
}

// Points calls emit for each point of an answer, until an error. A point is read only when its turn comes, so an
// answer takes little memory however long it is.
type Points func(emit func(Point) error) error

func each(docs iter.Seq2[segivf.Doc, error], visit func(segivf.Doc) error) error {
	for doc, err := range docs {
		if err != nil {
			return err
		}
		if err := visit(doc); err != nil {
			return err
		}
	}
	return nil
}

// scroll yields the points that match, each with what v shows.
func (c *Call) scroll(from ID, f segivf.Filter, v View) iter.Seq2[segivf.Doc, error] {
	which := v.scroll(f)
	which.From = string(from)
	return c.snapshot.Scroll(c.ctx, which)
}

func (v View) scroll(f segivf.Filter) segivf.Scroll {
	return segivf.Scroll{Filter: f, WithFields: v.Payload.On, WithVectors: v.Vectors.On}
}

// send emits a point that has just been read. Only one is held at a time, so only the heaviest is spent for.
func (c *Call) send(doc segivf.Doc, v View, emit func(Point) error) error {
	if err := c.spendAtPeak(&c.heaviest, c.weigh(doc)); err != nil {
		return err
	}
	return emit(v.of(doc))
}

// fetch emits a point, if it exists.
func (c *Call) fetch(id ID, v View, emit func(Point) error) error {
	return each(c.scroll("", segivf.IDs(string(id)), v), func(doc segivf.Doc) error { return c.send(doc, v, emit) })
}

// Get returns a whole point.
func (c *Call) Get(id ID) (Point, error) {
	if err := c.read(); err != nil {
		return Point{}, err
	}
	if err := c.admitRead(1, 0, nil); err != nil {
		return Point{}, err
	}
	return c.get(id, View{PayloadView{On: true}, VectorView{On: true}})
}

func (c *Call) get(id ID, v View) (found Point, err error) {
	err = c.fetch(id, v, func(p Point) error {
		found = p
		return nil
	})
	if err == nil && found.ID == "" {
		err = NotFound.Errorf("Not found: No point with id %s found", id)
	}
	return found, err
}

// lookupCost is about what finding one point by its id allocates.
const lookupCost = 768

// Retrieve returns those of the points that exist, once each, in the order of ids.
func (c *Call) Retrieve(ids []ID, v View) (Points, error) {
	if err := cmp.Or(AtMost("ids", len(ids), MaxPoints), c.read()); err != nil {
		return nil, err
	}
	return func(emit func(Point) error) error {
		sent := map[ID]bool{}
		for _, id := range ids {
			if sent[id] {
				continue
			}
			sent[id] = true
			if err := c.fetch(id, v, emit); err != nil {
				return err
			}
		}
		return nil
	}, cmp.Or(c.hasColumns(v.Vectors.Names...), c.spend(len(ids)*lookupCost), c.admitRead(len(ids), 0, nil))
}

// Scroll returns up to limit points that match, in id order from an id on. Once they have been taken, *next is
// the first id of the next page, or "".
func (c *Call) Scroll(from ID, limit int, f Filter, v View) (page Points, next *ID, err error) {
	if err := cmp.Or(Within("limit", limit, 1, math.MaxInt), c.read()); err != nil {
		return nil, nil, err
	}
	filter, err := c.compileRead(f, limit)
	next = new(ID)
	return func(emit func(Point) error) error {
		for doc, err := range c.scroll(from, filter, v) {
			if err != nil || limit == 0 {
				*next = ID(doc.ID)
				return err
			}
			if err := c.send(doc, v, emit); err != nil {
				return err
			}
			limit--
		}
		return nil
	}, next, cmp.Or(c.hasColumns(v.Vectors.Names...), err)
}

// Count returns the number of points that match.
func (c *Call) Count(f Filter) (int, error) {
	if err := c.find(); err != nil {
		return 0, err
	}
	filter, err := c.compileRead(f, 0)
	if err != nil {
		return 0, err
	}
	return c.count(filter)
}

func (c *Call) count(filter segivf.Filter) (n int, err error) {
	err = c.inTurn(func() (err error) {
		n, err = c.index.Count(c.ctx, filter)
		return err
	})
	return n, err
}

// Info describes a collection. Its maps are shared.
type Info struct {
	Stats     segivf.Stats
	Columns   map[string]segivf.Column
	Metadata  Payload
	Indexes   Indexes
	Indexed   map[string]int // the number of points that have each index's field
	Recall    float64        // what searches aim at
	EF        int
	Strict    *StrictMode
	Unindexed bool
	Tuning    Payload
	Vectors   map[string]Payload // the tuning of each
}

// Info describes the collection.
func (c *Call) Info() (*Info, error) {
	if err := c.find(); err != nil {
		return nil, err
	}
	s := c.settings
	info := &Info{
		Stats: c.index.Stats(), Columns: c.columns, Metadata: s.Metadata, Indexes: s.Indexes, Indexed: map[string]int{},
		Recall: s.recall(), EF: cmp.Or(s.Target.EF, DefaultEF), Strict: s.Strict,
		Tuning: s.Tuning, Vectors: s.Vectors, Unindexed: s.Unindexed,
	}
	// LangChain asks for this before many of its searches, so the counts are kept until a commit or an expiry.
	last := c.lastInfo.Load()
	for key, field := range info.Indexes {
		n, ok := last.Indexed[key]
		if !ok || last.Stats.Generation != info.Stats.Generation || last.Stats.Rows != info.Stats.Rows {
			var err error
			n, err = c.count(field.indexed(key))
			if err != nil {
				return nil, err
			}
		}
		info.Indexed[key] = n
	}
	c.lastInfo.Store(info)
	return info, nil
}
