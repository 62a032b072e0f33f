package datafile

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/segivf/segivf/parquetfile"
)

func nested(c Column, shape string, parts ...Column) Column {
	c.Shape, c.Parts = shape, parts
	return c
}

func TestNestedValuesHaveTheTablesMembersAndTypes(t *testing.T) {
	point := arrow.StructOf(field("x", arrow.PrimitiveTypes.Int32), field("old", arrow.PrimitiveTypes.Float32),
		field("dropped", arrow.BinaryTypes.String))
	f, err := open(t, write(t, []arrow.Field{field("points", arrow.ListOf(point)),
		field("named", arrow.MapOf(arrow.PrimitiveTypes.Int32, point))},
		`[{"points": [{"x": 1, "old": 0.1, "dropped": "a"}, null],
		"named": [{"key": 7, "value": {"old": "NaN"}}]}, {}]`))
	if err != nil {
		t.Fatal(err)
	}
	x := named("x")
	x.As = parquetfile.Type{Kind: parquetfile.Decimal, Scale: 2}
	renamed := Column{Name: "y", Paths: [][]string{{"y"}, {"old"}},
		As: parquetfile.Type{Kind: parquetfile.Float, Size: 4}}
	now := nested(named("element"), "struct", x, renamed, Column{Name: "added", Default: true})
	for want, c := range map[string]Column{
		`[[{"added":true,"x":"1.00","y":0.1},null],null]`: nested(named("points"), "list", now),
		`[{"7":{"added":true,"x":null,"y":"NaN"}},null]`:  nested(named("named"), "map", named("key"), now),
		`column "points": the table has a struct where`:   nested(named("points"), "struct", x),
	} {
		var values []any
		err := f.Values(t.Context(), c, nil, func(_ uint32, value any) error {
			values = append(values, ForJSON(c.Typed(value), true))
			return nil
		})
		if got, _ := json.Marshal(values); string(got) != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestAPackedVectorIsAList(t *testing.T) {
	for packing, want := range map[Packing]any{
		PackedFloat32: []any{float32(0), float32(1.875)}, PackedFloat64: []any{1.0},
		PackedInt8: []any{float32(0), float32(0), float32(0), float32(0), float32(0), float32(0),
			float32(-16), float32(63)},
	} {
		if got := (Column{Packed: packing}).Typed("000000000000f03f"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v", packing, got)
		}
	}
}

func TestAListWithANullIsEmptyIfBadVectorsAreSkipped(t *testing.T) {
	f, err := open(t, write(t, testFields[1:], `[{"v": [1, null, 3]}, {"v": [4, 5, 6]}, {"v": [null]}, {"v": [7]}]`))
	if err != nil {
		t.Fatal(err)
	}
	c, got := named("v"), ""
	c.SkipBad = true
	err = f.Vectors(t.Context(), c, nil, 0, func(_ uint32, v []float32) error { got += fmt.Sprint(v); return nil })
	if got != "[][4 5 6][][7]" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
