package codec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf/internal/errs"
)

// MaxDim is the largest dimension.
const MaxDim = 16384

// MaxMultivector bounds the vectors of a multivector, in a row or in a query.
const MaxMultivector = 8192

// Metric is the measure that a column ranks by.
type Metric uint8

// Precision is the kind of a column's fine records.
type Precision uint8

// Coarse is the kind of a column's coarse codes.
type Coarse uint8

// The metrics.
const (
	Cosine Metric = iota + 1
	Dot
	L2
	L1
)

// IsDistance reports whether less is better under a metric.
func IsDistance(m Metric) bool { return m == L2 || m == L1 }

// The precisions.
const (
	Int8 Precision = iota + 1
	Float32
	Float16
	Int6
	Uint8
)

// The coarse codes.
const (
	Nitrox2 Coarse = iota + 1
	Hamming
	RaBitQ
)

var (
	metricNames    = []string{"cosine", "dot", "l2", "l1"}
	precisionNames = []string{"int8", "float32", "float16", "int6", "uint8"}
	coarseNames    = []string{"nitrox2", "hamming", "rabitq"}
)

func nameOf[T ~uint8](v T, names []string) string {
	switch {
	case v == 0:
		return ""
	case int(v) > len(names):
		return strconv.Itoa(int(v))
	}
	return names[v-1]
}

func parseName[T ~uint8](v *T, text []byte, names []string) error {
	at := slices.Index(names, strings.ToLower(string(text)))
	if at < 0 && len(text) > 0 {
		return errs.Invalid("%q is not one of %s", text, strings.Join(names, ", "))
	}
	*v = T(at + 1)
	return nil
}

func (m Metric) String() string    { return nameOf(m, metricNames) }
func (p Precision) String() string { return nameOf(p, precisionNames) }
func (c Coarse) String() string    { return nameOf(c, coarseNames) }

// MarshalText gives the name.
func (m Metric) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// MarshalText gives the name.
func (p Precision) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// MarshalText gives the name.
func (c Coarse) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText takes cosine, dot, l2 or l1, in any letter case.
func (m *Metric) UnmarshalText(text []byte) error { return parseName(m, text, metricNames) }

// UnmarshalText takes int8, float32, float16, int6 or uint8, in any letter case.
func (p *Precision) UnmarshalText(text []byte) error { return parseName(p, text, precisionNames) }

// UnmarshalText takes nitrox2, hamming or rabitq, in any letter case.
func (c *Coarse) UnmarshalText(text []byte) error { return parseName(c, text, coarseNames) }

// Spec is what is chosen for a column when its index is created.
type Spec struct {
	Dim       int       `json:"dim"`
	Metric    Metric    `json:"metric"`
	Precision Precision `json:"precision"`
	Coarse    Coarse    `json:"coarse"`
	// Prefix, if it is not 0, is the number of rotated coordinates that scans read. The others wait in the tails.
	Prefix int `json:"prefix,omitempty"`
}

// leastPrefix is the fewest coordinates that rule out most slots. With fewer, reading the tails of those that pass
// costs more than the scan saves.
const leastPrefix = 768

// WithPrefix returns the spec of a new column. A wide one is scanned by about half of its coordinates, since an
// embedding's neighbours stand out as far in 1,536 dimensions as in 768.
func (s Spec) WithPrefix() Spec {
	s.Prefix = 0
	if s.Coarse == Nitrox2 && 2*s.Dim >= 3*leastPrefix {
		s.Prefix = max(leastPrefix, roundUp(s.Dim/2, 64))
	}
	return s
}

func (s Spec) validate() error {
	switch {
	case s.Dim < 1 || s.Dim > MaxDim:
		return errs.Invalid("dimension %d is outside 1 to %d", s.Dim, MaxDim)
	case s.Metric < Cosine || s.Metric > L1:
		return errs.Invalid("unknown metric %q", s.Metric)
	case s.Precision < Int8 || s.Precision > Uint8:
		return errs.Invalid("unknown precision %q", s.Precision)
	case s.Metric == L1 && (s.Precision == Int8 || s.Precision == Int6):
		return errs.Invalid("the precision %s rotates vectors, and cannot go with the metric %s: use %s, %s or %s",
			s.Precision, L1, Float32, Float16, Uint8)
	case s.Coarse < Nitrox2 || s.Coarse > RaBitQ:
		return errs.Invalid("unknown coarse code %q", s.Coarse)
	case s.Coarse != CoarseFor(s.Precision, s.Coarse):
		return errs.Invalid("the precision %s takes its signs from %s codes, and cannot go with %s",
			s.Precision, RaBitQ, s.Coarse)
	case s.Prefix != 0 && (s.Prefix < 0 || s.Prefix >= s.Dim || s.Prefix%64 != 0 || s.Coarse != Nitrox2):
		return errs.Invalid("a prefix of %d does not suit %d dimensions and code %s", s.Prefix, s.Dim, s.Coarse)
	}
	return nil
}

func (s Spec) String() string {
	return fmt.Sprintf("dimension %d, metric %s, precision %s and code %s", s.Dim, s.Metric, s.Precision, s.Coarse)
}
