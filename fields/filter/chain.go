package filter

import (
	"slices"
	"sync"
	"sync/atomic"
)

// longChain is the length from which copying and sorting the conditions of an And or an Or costs more than a chain.
const longChain = 32

// A chain is an And or an Or that extends a long one of its kind, and is not built until it is used. Otherwise a
// loop of f = Or(f, next) would take time by the square of its length.
type chain struct {
	all bool // it is an And
	// operands is nil once it is built, or a loop that uses each step's filter would keep them all alive.
	operands atomic.Pointer[[]Filter]
	built    func() Filter
}

// isLong reports whether f is a long And, or if not all, a long Or.
func (f Filter) isLong(all bool) bool {
	if f.chain != nil {
		return f.chain.all == all
	}
	n := f.Root()
	return len(n.Children) >= longChain && (all && n.IsAnd() || !all && n.Min == 1)
}

func chained(all bool, operands []Filter) Filter {
	c := &chain{all: all}
	c.operands.Store(new(slices.Clone(operands)))
	c.built = sync.OnceValue(c.build)
	return Filter{chain: c}
}

// built returns f with a root or an error in the place of any chain.
func (f Filter) built() Filter {
	if f.chain != nil {
		return f.chain.built()
	}
	return f
}

func (c *chain) build() Filter {
	defer c.operands.Store(nil)
	var operands []Filter
	chains, keys := map[*chain]bool{}, map[string]bool{} // those seen, since a filter may be used many times over
	for pending := []Filter{{chain: c}}; len(pending) > 0; {
		f := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		var parts *[]Filter
		if f.chain != nil && f.chain.all == c.all {
			parts = f.chain.operands.Load()
		}
		switch {
		case parts != nil:
			if !chains[f.chain] {
				chains[f.chain] = true
				pending = append(pending, *parts...)
			}
		case f.Err() != nil || !keys[f.Key()]:
			keys[f.Key()] = true
			operands = append(operands, f)
		}
	}
	slices.Reverse(operands) // so that the first error is the one reported
	if c.all {
		return atLeast(len(operands), operands)
	}
	return atLeast(1, operands)
}
