package filter

import (
	"errors"
	"runtime"
	"testing"
	"weak"
)

func folded(join func(...Filter) Filter, n int) (f Filter, operands []Filter) {
	f = join()
	for i := range n {
		operands = append(operands, Eq("n", i))
		f = join(f, operands[i])
	}
	return f, operands
}

func TestAFoldedFilterIsTheSameAsAFlatOne(t *testing.T) {
	for _, joins := range [][2]func(...Filter) Filter{{And, Or}, {Or, And}} {
		join, other := joins[0], joins[1]
		f, operands := folded(join, 3*longChain)
		flat, extra := join(operands...), IDs("a")
		doubled := f
		for range 100 {
			doubled = join(doubled, operands[0], doubled)
		}
		rename := func(f Filter) Filter { return f.MapIDs(func(id string) string { return id + "b" }, nil) }
		for name, pair := range map[string][2]Filter{
			"itself":       {f, flat},
			"doubled":      {doubled, flat},
			"negated":      {Not(f), Not(flat)},
			"nested":       {Nested("a", f), Nested("a", flat)},
			"in the other": {other(f, extra), other(flat, extra)},
			"counted":      {AtLeast(2, f, f, extra), AtLeast(2, flat, flat, extra)},
			"with none":    {join(f, Filter{}), join(append(operands, Filter{})...)},
			"renamed":      {rename(join(extra, f)), rename(join(append(operands, extra)...))},
		} {
			if got, want := pair[0], pair[1]; got.IsZero() || got.Err() != nil || got.Key() != want.Key() {
				t.Errorf("%s: it differs, with the error %v", name, got.Err())
			}
		}
		first := errors.New("first")
		bad := join(join(f, Invalid(first)), Invalid(errors.New("second")))
		for _, f := range []Filter{bad, Not(bad), Nested("a", bad), other(bad, extra)} {
			if !errors.Is(f.Err(), first) || f.Root() != nothing {
				t.Errorf("the error is %v", f.Err())
			}
		}
	}
}

func TestFoldingAllocatesByTheLength(t *testing.T) {
	allocated := func(n int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if f, _ := folded(Or, n); len(f.Root().Children) != n {
			t.Fatalf("%d of %d conditions", len(f.Root().Children), n)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(300), allocated(3000); large > 15*small {
		t.Errorf("ten times the conditions took %d bytes in place of %d", large, small)
	}
}

func TestAFilterThatIsUsedAsItGrowsKeepsNoEarlierStep(t *testing.T) {
	_, operands := folded(Or, 3*longChain)
	f := Or()
	var steps []weak.Pointer[Node]
	for _, next := range operands {
		f = Or(f, next)
		steps = append(steps, weak.Make(f.Root()))
	}
	runtime.GC()
	for i := longChain; i < len(steps)-1; i++ {
		if steps[i].Value() != nil {
			t.Fatalf("step %d is alive", i)
		}
	}
	if f.Key() != Or(operands...).Key() {
		t.Error("it differs from a flat one")
	}
}
