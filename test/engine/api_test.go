package engine_test

import (
	"encoding/json"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/test/apicheck"
)

func TestAPIIsKept(t *testing.T) {
	apicheck.Keep(t, "../../testdata/api.txt", apicheck.API(t, "../.."))
}

// Programs of the first release encode these structs.
func TestStructsBehaveAsInTheFirstRelease(t *testing.T) {
	for want, value := range map[string]any{
		`{"ID":"a","Score":1,"Fields":null}`:                        segivf.Hit{ID: "a", Score: 1},
		`{"ID":"a","Vector":[1],"Vectors":null,"Fields":null}`:      segivf.Doc{ID: "a", Vector: []float32{1}},
		`{"Segments":0,"Rows":1,"Bytes":0,"Duration":0,"Err":null}`: segivf.Event{Rows: 1},
	} {
		if got, err := json.Marshal(value); string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	if _, err := json.Marshal(segivf.Query{K: 1}); err != nil {
		t.Error(err)
	}
}
