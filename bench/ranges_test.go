package bench

import "testing"

func TestRangesReadsAPartAndThenTheRest(t *testing.T) {
	result := must(Runner{}.Ranges(t.Context(), must(Synthetic(6000, 256, 4, 1))(t), Ranges{Starts: 2}))(t)
	if len(result.Cold) != 2 || result.RemoteMs <= 0 || len(result.Page().Sections) == 0 {
		t.Fatalf("%+v", result)
	}
	for _, cold := range result.Cold {
		if cold.Requests == 0 || cold.Bytes == 0 || cold.Bytes >= result.IndexBytes {
			t.Errorf("of %d bytes, a cold start read %+v", result.IndexBytes, cold)
		}
	}
}
