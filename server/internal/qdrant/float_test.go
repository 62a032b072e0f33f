package qdrant

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

// agrees fails unless quickFloat declines the number or reads it as strconv does, and reports whether it read it.
func agrees(t *testing.T, number string) bool {
	t.Helper()
	want, err := strconv.ParseFloat(number, 32)
	read := false
	for _, after := range []string{"", ",", " ,1", ",0.123456789"} {
		got, length := quickFloat([]byte(number + after))
		read = length > 0
		if read && (err != nil || length != len(number) || math.Float32bits(got) != math.Float32bits(float32(want))) {
			t.Fatalf("%s%s: read %d bytes as %v, want %v, %v", number, after, length, got, want, err)
		}
	}
	return read
}

func TestQuickFloatAgreesWithStrconv(t *testing.T) {
	const rounds = 20_000
	random, read := rand.New(rand.NewPCG(1, 0)), 0
	for range rounds {
		x := float32(random.NormFloat64() * math.Pow(10, float64(random.IntN(8)-4)))
		halfway := (float64(x) + float64(math.Nextafter32(x, 0))) / 2
		if agrees(t, strconv.FormatFloat(float64(x), 'f', -1, 64)) {
			read++
		}
		agrees(t, strconv.FormatFloat(float64(x), 'g', -1, 32))
		agrees(t, strconv.FormatFloat(halfway, 'f', random.IntN(26), 64))
		agrees(t, strconv.FormatFloat(math.Nextafter(halfway, 0), 'f', -1, 64))
	}
	if read < rounds*9/10 {
		t.Errorf("it read only %d of %d numbers as Python writes them", read, rounds)
	}
}

func FuzzQuickFloat(f *testing.F) {
	for _, number := range []string{
		"0", "-0", "-0.0", "16777217", "1e5", "1.5E-3", "999999999999999999", "18446744073709551617", "null", `"1"`,
		"0.0000000000000000000001", "0.00000000000000000000001", "1.00000005960464477539062500000001", "[1]", "true",
	} {
		f.Add(number)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if last := len(value) - 1; json.Valid([]byte(value)) && value[last] > ' ' {
			agrees(t, value)
		}
	})
}

func BenchmarkQuickFloat(b *testing.B) {
	const numbers = 20_000 // too many for a CPU to learn their lengths
	for _, bits := range []int{32, 64} {
		var text []byte
		for random := rand.New(rand.NewPCG(1, 0)); len(text) < numbers*bits/3; text = append(text, ',') {
			text = strconv.AppendFloat(text, float64(float32(random.NormFloat64()/10)), 'f', -1, bits)
		}
		b.Run(strconv.Itoa(bits), func(b *testing.B) {
			for at := 0; b.Loop(); {
				_, length := quickFloat(text[at:])
				if length == 0 {
					length = bytes.IndexByte(text[at:], ',')
				}
				at += length + 1
				if at == len(text) {
					at = 0
				}
			}
		})
	}
}
