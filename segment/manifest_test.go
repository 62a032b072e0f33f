package segment

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
)

// isNewer reports whether err names something that a newer release knows, and claims no damage.
func isNewer(err error, what string) bool {
	return err != nil && !errors.Is(err, errs.ErrCorrupt) &&
		strings.Contains(err.Error(), what) && strings.Contains(err.Error(), "newer release")
}

func oneSegment(t *testing.T) (*folder, State) {
	f, schema := newFolder(t), schemaOf(DenseColumn("a", centred(1)))
	return f, State{Schema: schema, Members: []Member{f.add(schema)}}
}

func TestAnUnknownReaderFeatureIsRefusedWithNoFallback(t *testing.T) {
	f, state := oneSegment(t)
	if got := f.commit(state).at("features")["read"]; !reflect.DeepEqual(got, []any{"dense"}) {
		t.Errorf("a reader must know %v", got)
	}
	f.commit(state, func(meta tree) {
		meta.at("features")["read"], meta["segments"] = []string{"dense", "pages"}, "in another file"
	})
	if _, _, err := Load(f, "", nil, nil); !isNewer(err, `"pages"`) {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownWriterFeatureLeavesTheIndexReadable(t *testing.T) {
	f, state := oneSegment(t)
	f.commit(state, func(meta tree) {
		meta.at("features")["write"] = []string{"polygon"}
		meta["columns"] = append(meta["columns"].([]any), tree{"id": "05", "name": "title", "kind": "polygon"})
	})
	set := f.load(nil)
	if len(set.Columns) != 1 || set.Members[0].Dense(set.Columns[0].ID).Vectors != 2 {
		t.Errorf("the columns are %v", set.Columns)
	}
	for _, err := range []error{set.Writable(), NewManifest(set.State).Write(io.Discard)} {
		if !isNewer(err, `"polygon"`) || !strings.Contains(err.Error(), "read-only") {
			t.Errorf("got %v", err)
		}
	}
}

func TestANewerAnalyserIsRefused(t *testing.T) {
	for what, column := range map[string]tree{
		"version 2": {"language": "english", "analyzerVersion": 2},
		`"welsh"`:   {"language": "welsh", "analyzerVersion": 1},
	} {
		f, state := oneSegment(t)
		column["id"], column["name"], column["kind"], column["field"] = "05", "title", "text", "title"
		f.commit(state, func(meta tree) { meta["columns"] = append(meta["columns"].([]any), column) })
		if _, _, err := Load(f, "", nil, nil); !isNewer(err, what) {
			t.Errorf("%s gave %v", what, err)
		}
	}
}

func TestImpossibleColumnsAreDamage(t *testing.T) {
	for name, edit := range map[string]func(tree){
		"a kind that is no feature": func(meta tree) { meta.at("columns")["kind"] = "polygon" },
		"one column twice":          func(meta tree) { meta["columns"] = slices.Repeat(meta["columns"].([]any), 2) },
		"a short older centre":      func(meta tree) { meta.at("columns")["olderCentres"] = [][]byte{{1, 2, 3, 4}} },
		"a centre of three bytes":   func(meta tree) { meta.at("columns")["olderCentres"] = [][]byte{{1, 2, 3}} },
		"no centre for a segment":   func(meta tree) { meta.at("columns")["centre"] = make([]byte, 16) },
	} {
		f, state := oneSegment(t)
		f.commit(state, edit)
		if _, _, err := Load(f, "", nil, nil); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestUnknownKeysOutliveACommit(t *testing.T) {
	f, state := oneSegment(t)
	places := [][]string{{}, {"layout"}, {"columns"}, {"segments"}}
	value := map[string]any{"large": json.Number("9223372036854775807"), "list": []any{nil, "é"}}
	f.commit(state, func(meta tree) {
		for _, place := range places {
			meta.at(place...)["later"] = value
		}
	})
	state = f.load(nil).Clone()
	m := &state.Members[0]
	m.Segment, m.Deletes = must(m.Reopen(f, m.Place, nil)), m.Deletes.With(1)
	defer m.Release()
	meta := f.commit(state)
	for _, place := range places {
		if got := meta.at(place...)["later"]; !reflect.DeepEqual(got, value) {
			t.Errorf("in %v the key is now %v", place, got)
		}
	}
	if live := f.load(nil).Members[0].Live(); live != 2 {
		t.Errorf("%d rows are live", live)
	}
}

func TestEachSegmentKeepsItsCentre(t *testing.T) {
	f, state := newFolder(t), State{Schema: schemaOf(DenseColumn("", nil))}
	id, centres := state.Columns[0].ID, []float32{0, 1, 1, 2, 3, 3}
	var followed *Set
	for i, centre := range centres {
		state = state.Clone()
		state.Columns[0].Codec = centred(centre)
		state.Members = append(state.Members, f.add(state.Schema))
		f.commit(state)
		followed = f.load(followed)
		for _, set := range []*Set{followed, f.load(nil)} {
			shared := map[float32]*codec.Codec{centre: set.Columns[0].Codec}
			for j, m := range set.Members {
				c := m.Dense(id).Codec
				if shared[centres[j]] == nil {
					shared[centres[j]] = c
				}
				if !SameCentre(c, centred(centres[j])) || c != shared[centres[j]] {
					t.Fatalf("after commit %d, segment %d has centre %v, or a codec of its own", i, j, c.Centre())
				}
				if set.Outdated(m.Segment) != (centres[j] != centre) {
					t.Errorf("after commit %d, segment %d is outdated: %v", i, j, centres[j] == centre)
				}
			}
		}
	}
	state = followed.Clone()
	state.Members = state.Members[3:]
	if older := f.commit(state).at("columns")["olderCentres"].([]any); len(older) != 1 {
		t.Errorf("one older centre is in use, and the manifest has %v", older)
	}
}

// A follower can see a commit that then fails and is overruled.
func TestAFollowerFindsAColumnThatComesBack(t *testing.T) {
	f, state := oneSegment(t)
	f.commit(State{Schema: schemaOf(), Members: state.Members})
	without := f.load(nil)
	f.commit(state)
	id := state.Columns[0].ID
	if without.Members[0].Dense(id) != nil || f.load(without).Members[0].Dense(id) == nil {
		t.Error("the segment's columns don't follow the manifest's")
	}
}

func TestVersion1SegmentsKeepTheirCentre(t *testing.T) {
	for _, name := range []string{"learnt-centre", "no-centre-yet", "deletes-file"} {
		f := version1Folder(t, name)
		state := f.load(nil).Clone()
		first := state.Columns[0].Codec
		for _, value := range []float32{0.125, 0.0625} {
			state.Columns[0].Codec = must(codec.New(first.Spec, slices.Repeat([]float32{value}, first.Dim)))
			f.commit(state)
			state = f.load(nil).Clone()
			ok(t, state.Check(t.Context()))
			for _, m := range state.Members {
				if c := m.Dense(Version1ID("")).Codec; !SameCentre(c, first) || !state.Outdated(m.Segment) {
					t.Errorf("%s: a segment has centre %v, or is up to date", name, c.Centre())
				}
			}
		}
	}
}
