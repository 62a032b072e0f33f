package segment

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
)

func TestRowsFindTheirValues(t *testing.T) {
	const seed = 1
	t.Logf("seed %d", seed)
	random, schema := rand.New(rand.NewPCG(seed, 0)), schemaOf(DenseColumn("", centred(0)))
	for _, rows := range []int{1, 63, 64, 65, 1000, pagedRows + 1} {
		for _, share := range []float64{0, 0.01, 0.5, 0.99, 1} {
			var present []uint32
			for row, sure := 0, random.IntN(rows); row < rows; row++ {
				if row == sure || random.Float64() < share {
					present = append(present, uint32(row))
				}
			}
			s := must(FromBytes(schema, 2, written(t, schema, 2, rows, present...)))
			ok(t, s.Check(t.Context()))
			d := s.Dense(schema.Columns[0].ID)
			if d.Vectors != len(present) || d.FineBytes() != int64(len(present)*d.Codec.RecordSize) {
				t.Fatalf("%d of %d rows take %d bytes, as %d vectors", len(present), rows, d.FineBytes(), d.Vectors)
			}
			if mapped := d.before != nil; mapped == (len(present) == rows) {
				t.Errorf("%d of %d rows are mapped to ordinals: %v", len(present), rows, mapped)
			}
			for ordinal, row := range present {
				if got := d.Codec.Decode(d.Record(int(row)))[0]; d.Ordinal(int(row)) != ordinal || got != float32(row) {
					t.Fatalf("of %d rows, row %d has the vector of row %v", rows, row, got)
				}
			}
			for row := range rows {
				if d.Ordinal(row) >= len(present) {
					t.Fatalf("row %d leads past the last value", row)
				}
			}
		}
	}
}

func TestAColumnThatIsAddedAgainStartsEmpty(t *testing.T) {
	before, after := schemaOf(DenseColumn("a", centred(0))), schemaOf(DenseColumn("a", centred(0)))
	data := written(t, before, 2, 10, 3, 4)
	open, reopened := must(FromBytes(before, 2, data)), must(FromBytes(after, 2, data))
	if n := must(open.Match(t.Context(), before, filter.HasVector("a"))).Count; n != 2 || before.Outdated(open) {
		t.Errorf("before the drop, %d rows have a vector, or the segment is outdated", n)
	}
	for _, s := range []*Segment{open, reopened} {
		n := must(s.Match(t.Context(), after, filter.HasVector("a"))).Count
		if n != 0 || s.Dense(after.Columns[0].ID) != nil || !after.Outdated(s) {
			t.Errorf("after the drop, %d rows have a vector, or the segment is up to date", n)
		}
	}
	if _, err := open.Match(t.Context(), schemaOf(), filter.HasVector("a")); !errors.Is(err, errs.ErrInvalid) {
		t.Errorf("a filter on a dropped column gave %v", err)
	}
}

func TestSectionsOfANewerRelease(t *testing.T) {
	schema := schemaOf(DenseColumn("", centred(0)))
	open := func(edit func(tree)) error {
		data, _ := edited(written(t, schema, 2, 10, 3, 4), edit)
		s, err := FromBytes(schema, 2, data)
		if err != nil {
			return err
		}
		return s.Check(t.Context())
	}
	for what, edit := range map[string]func(tree){
		`"sums"`:    func(m tree) { m.at("sections")["sums"] = tree{"at": span{64, 8}, "version": 1} },
		`"tips"`:    func(m tree) { m.at("columns", "sections")["tips"] = tree{"at": span{64, 8}, "version": 1} },
		"version 9": func(m tree) { m.at("columns", "sections", "records")["version"] = 9 },
		`"siphash"`: func(m tree) { m.at("sections", "bloom")["method"] = "siphash" },
	} {
		if err := open(edit); !isNewer(err, what) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	ok(t, open(func(m tree) { m.at("sections")["sums"] = tree{"at": span{64, 8}, "version": 1, "optional": true} }))

	for what, edit := range map[string]func(tree){
		"too few ordinals": func(m tree) { m.at("columns")["ordinals"] = 1 },
		"an ordinal a row": func(m tree) { m.at("columns")["ordinals"] = 10 },
		"another kind":     func(m tree) { m.at("columns")["kind"] = "text" },
		"no records":       func(m tree) { delete(m.at("columns", "sections"), "records") },
		"a wrong sum":      func(m tree) { m.at("sections", "ids")["sum"] = "01" },
	} {
		if err := open(edit); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("%s gave %v", what, err)
		}
	}
}
