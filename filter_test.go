package segivf

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
)

// filterCases maps the ids of the documents that should match, separated by spaces, to filters.
type filterCases map[string][]Filter

// check evaluates the filters on JSON documents. Each has its position as its id, and the first has an image vector.
func (cases filterCases) check(t *testing.T, docs ...string) {
	t.Helper()
	rows := make([]filter.Row, len(docs))
	for i, doc := range docs {
		decoder := json.NewDecoder(strings.NewReader(doc))
		decoder.UseNumber()
		var m map[string]any
		if err := decoder.Decode(&m); err != nil {
			t.Fatal(err)
		}
		encoded, err := fields.Append(nil, m)
		if err != nil {
			t.Fatal(err)
		}
		rows[i] = filter.Row{ID: []byte(strconv.Itoa(i)), Fields: encoded, HasVector: func(c string) bool {
			return i == 0 && c == "image"
		}}
	}
	for want, filters := range cases {
		for i, f := range filters {
			var ids []string
			for _, row := range rows {
				if f.f.Matches(row) {
					ids = append(ids, string(row.ID))
				}
			}
			if got := strings.Join(ids, " "); got != want || f.Err() != nil {
				t.Errorf("filter %d of those for [%s] matches [%s] (error: %v)", i, want, got, f.Err())
			}
		}
	}
}

func TestFilterOnEachKindOfValue(t *testing.T) {
	filterCases{
		"0":             {IsNull("v"), Eq("v", nil)},
		"0 1 2":         {Not(Exists("v")), ValueCount("v", Bounds{Lt: 1})},
		"3":             {Eq("v", "")},
		"4":             {Eq("v", "b"), In("v", []string{"a", "z"}), ValueCount("v", Bounds{Gte: 2}), Gte("v", "a")},
		"5 6":           {Eq("v", 1), Eq("v", float32(1)), Gt("v", 0), Lte("v", math.Inf(1)), Gte("v", Integer(1))},
		"5":             {Eq("v", Integer(1)), In("v", Integer(1), Integer(2))},
		"7":             {Eq("v", "1")},
		"0 1 2 3 4 7":   {Not(Gt("v", 0))},
		"3 4 5 6 7":     {Exists("v"), Except("v"), Except("v", "a")},
		"3 4 6 7":       {Except("v", Integer(1))},
		"3 5 6 7":       {Except("v", "a", "b"), ValueCount("v", Bounds{Gt: 0, Lt: 1.5})},
		"0 1 2 3 5 6 7": {Not(In("v", "a"))},
		"": {
			In("v"), Eq("v", true), Eq("V", 1), Range("v", Bounds{Gt: 2, Lt: 0}), Range("v", Bounds{Gt: 1, Gte: 0}),
		},
	}.check(t, `{"v":null}`, `{}`, `{"v":[]}`, `{"v":""}`, `{"v":["a","b"]}`, `{"v":1}`, `{"v":1.0}`, `{"v":"1"}`)
}

func TestFilterOnNearTwins(t *testing.T) {
	long := strings.Repeat("x", 999)
	filterCases{
		"0": {Eq("n", float64(1<<53)), Eq("imageId", 1), Eq("text", long+"a")},
		"1": {Gt("n", 1<<53), Gt("n", float64(1<<53)), Eq("imageid", 1), Eq("text", long+"b")},
	}.check(t, `{"n":9007199254740992,"imageId":1,"text":"`+long+`a"}`,
		`{"n":9007199254740993,"imageid":1,"text":"`+long+`b"}`)
}

func TestFilterPaths(t *testing.T) {
	both := And(Eq("b", 1), Eq("c", 2))
	filterCases{
		"0 1 2 3": {Eq("a.b", 1), And(Eq("a.b", 1), Eq("a.c", 2))},
		"0":       {Eq("$.a.b", 1)},
		"1 2":     {Eq("$.a[].b", 1)},
		"2":       {Eq("$.a[1].b", 1), Range("a.b", Bounds{Gt: 1, Lt: 9})},
		"0 1 3":   {Nested("a", both)},
		"0 1":     {Nested("$.a", both)},
		"1":       {Nested("$.a[]", both)},
		"4":       {Eq(`"a.b"`, 1), Eq("x y", 3), Eq(`$."x y"[]`, 3), And(Gt("r", 1), Lt("r", 9))},
		"":        {Eq(`$."x y"`, 3), Range("r", Bounds{Gt: 1, Lt: 9})},
	}.check(t, `{"a":{"b":1,"c":2}}`, `{"a":[{"b":1,"c":2}]}`, `{"a":[{"b":5,"c":2},{"b":1}]}`,
		`{"a":[[{"b":1,"c":2}]]}`,
		`{"a.b":1,"x y":[[3]],"r":[0,10]}`)
}

func TestFilterTextAndTimes(t *testing.T) {
	day := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)
	filterCases{
		"0": {
			HasPrefix("s", "The"), Contains("s", "k, b"), HasPhrase("s", "QUICK brown"), HasPhrase("s", "élan"),
			Lt("t", day),
		},
		"1": {
			HasPhrase("s", "quickly"), Eq("t", day.In(time.FixedZone("", 7200))), Eq("t", &day), Eq("t", "2024-05-01"),
		},
		"0 1": {
			Contains("s", "quick"), And(HasPhrase("s", "the"), HasPhrase("s", "brown")), HasPrefix("s", ""),
			Lte("t", day),
		},
		"2": {Range("t", Bounds{Gt: day, Lt: day.Add(time.Second)})},
		"":  {HasPhrase("s", "quic"), HasPhrase("s", "brown quick"), HasPhrase("s", " "), Gt("t", 0)},
	}.check(t, `{"s":"The quick, brown Élan","t":"2024-05-01 00:30+0100"}`,
		`{"s":["brown quickly","the"],"t":"2024-05-01"}`,
		`{"s":5,"t":"2024-05-01T00:00:00.001Z"}`)
}

func TestFilterLogic(t *testing.T) {
	a, b, c := Exists("a"), Exists("b"), Exists("c")
	parsed, err := ParseFilter("a = 1 AND b IS NULL")
	if err != nil {
		t.Fatal(err)
	}
	filterCases{
		"0 1 2 3": {{}, And(), Or(a, Filter{}), AtLeast(0)},
		"":        {Or(), Not(Filter{}), IDs(), HasVector("other"), AtLeast(4, a, b, c)},
		"0":       {HasVector("image"), Not(Or(a, b))},
		"1":       {IDs("1", "9"), parsed},
		"2 3":     {AtLeast(2, a, b, c), And(a, b)},
	}.check(t, `{}`, `{"a":1}`, `{"a":1,"b":1}`, `{"a":1,"b":1,"c":1}`)
	if !(Filter{}).IsZero() || And().IsZero() {
		t.Error("only the zero Filter is no filter")
	}
}

func TestFilterErrors(t *testing.T) {
	misspelt, _ := ParseFilter("a => 1")
	for want, f := range map[string]Filter{
		`path "": a name is missing`:      Exists(""),
		`path "a.": a name is missing`:    Eq("a.", 1),
		`"-1" is not an array index`:      Eq("a[-1]", 1),
		"the closing ] is missing":        Nested("a[", And()),
		`the closing " is missing`:        HasPrefix(`"a`, ""),
		`expected a dot before "b"`:       IsNull("a[]b"),
		"more than 128 steps":             Exists(strings.Repeat("a.", 128) + "a"),
		`filter on "a": unsupported type`: In("a", struct{}{}),
		"can't compare with a slice":      Eq("a", []int{1}),
		"NaN is not a finite number":      Gt("a", math.NaN()),
		"needs a bound":                   Lt("a", nil),
		"different types":                 Range("a", Bounds{Gt: 1, Lt: "x"}),
		"must be numbers":                 ValueCount("a", Bounds{Gt: "x"}),
		"at position 3":                   misspelt,
	} {
		for _, f := range []Filter{f, Not(f), Or(And(), f), Nested("a", f)} {
			if err := f.Err(); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || f.IsZero() ||
				f.f.Matches(filter.Row{}) {
				t.Errorf("got %v, want an error with %q from a filter that matches nothing", err, want)
			}
		}
	}
}

func parsed(text string, values ...any) Filter {
	f, _ := BindFilter(text, values...)
	return f
}

func TestDistance(t *testing.T) {
	const quarter = 10_007_557.2 // of the way around
	for _, c := range []struct {
		from, to Place
		want     float64
	}{
		{Place{}, Place{Lat: 90, Lon: 33}, quarter},
		{Place{Lon: 135}, Place{Lon: -135}, quarter},
		{Place{Lat: 45}, Place{Lat: 45, Lon: 180}, quarter},
		{Place{Lat: 10, Lon: 20}, Place{Lat: -10, Lon: -160}, 2 * quarter},
	} {
		if got := c.from.Distance(c.to); math.Abs(got-c.want) > 1 {
			t.Errorf("%v to %v: %v, want %v", c.from, c.to, got, c.want)
		}
	}
}

func TestAreas(t *testing.T) {
	square := func(half float64) []Place { return []Place{{-half, -half}, {-half, half}, {half, half}, {half, -half}} }
	filterCases{
		"0": {
			InRadius("at", Place{}, 1), InBox("at", Place{-2, -2}, Place{2, 2}), InPolygon("at", square(2)),
			parsed("at within 5 km of (0.01, -0.01)"), parsed("at WITHIN ? m OF (?, ?)", 100, 0, 0.0),
		},
		"0 1": {InRadius("at", Place{}, 315_000), parsed("at within box ((-3, -3), (3, 3))")},
		"1": {
			InPolygon("at", square(3), square(1)),
			parsed("at within polygon ((-9, 0), (9, 9), (9, -9)) except ((-1, 0), (1, 1), (1, -1))"),
		},
		"2 3": {
			InRadius("at", Place{Lon: 180}, 60_000), InBox("at", Place{-1, 179}, Place{1, -179}),
			InPolygon("at", []Place{{-1, 179}, {-1, 181}, {5, 180}}),
		},
		"3 4":       {InRadius("at", Place{89.9, 0}, 30_000), InRadius("at", Place{90, -77}, 12_000)},
		"0 1 2 3 4": {InRadius("at", Place{}, math.Inf(1))},
		"":          {InPolygon("at", square(3), square(2)), InRadius("at", Place{}, 0)},
	}.check(t, `{"at":{"lat":0,"lon":0}}`, `{"at":{"lat":2,"lon":2.0,"name":"x"}}`, `{"at":{"lat":0,"lon":179.5}}`,
		`{"at":[{"lat":0,"lon":-179.5},{"lat":89.9,"lon":180}]}`, `{"at":{"lat":90,"lon":5}}`,
		`{"at":[{"lat":0},{"lon":0},{"lat":"0","lon":0},{"lat":0,"lon":360},[0,0]]}`)
}

func TestBadAreas(t *testing.T) {
	for cause, f := range map[string]Filter{
		"lat 91":             InRadius("at", Place{Lat: 91}, 1),
		"NaN":                InRadius("at", Place{}, math.NaN()),
		"lon 181":            InBox("at", Place{}, Place{Lon: 181}),
		"three corners":      InPolygon("at", []Place{{}, {1, 1}, {0, 1}}, nil),
		"expected m or km":   parsed("at within 5 of (1, 2)"),
		"expected a longitu": parsed("at within 5 m of (1, east)"),
		"two places":         parsed("at within box ((1, 2))"),
		"? needs a number":   parsed("at within ? m of (1, 2)", "far"),
	} {
		if err := f.Err(); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}
