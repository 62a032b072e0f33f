package main

import (
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf/bench"
)

func TestMultivectorAgreesWithItsOwnTruth(t *testing.T) {
	folder, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	write := func(name string, rows, dim int, values any) {
		data, _ := binary.Append(nil, binary.LittleEndian, []int32{int32(rows), int32(dim)})
		data, _ = binary.Append(data, binary.LittleEndian, values)
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const each, dim = 3, 10
	for name, rows := range map[string]int{"base": 100, "queries": 4} {
		vectors := make([]float32, rows*each*dim)
		for i := range vectors {
			vectors[i] = float32(random.NormFloat64())
		}
		write(name+".fbin", rows*each, dim, vectors)
		write(name+".ibin", rows, 1, slices.Repeat([]int32{each}, rows))
	}
	stdout, _, err := segbench(t, "multivector", folder, "--timing", "0", "--json")
	var result bench.MultivectorResult
	if err != nil || json.Unmarshal([]byte(stdout), &result) != nil || result.Vectors != 300 ||
		result.Searches[0].Recall != 1 {
		t.Errorf("got %v and %s", err, stdout)
	}
	write("base.ibin", 1, 1, []int32{299})
	_, _, err = segbench(t, "multivector", folder)
	if err == nil || !strings.Contains(err.Error(), "add up to the 300") {
		t.Errorf("got %v", err)
	}
}
