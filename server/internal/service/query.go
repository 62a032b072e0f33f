package service

import (
	"slices"

	"github.com/segivf/segivf"
)

// A search as a front end asks for it. Call.Search checks all of it.

// What a front end gives a setting that its request lacks.
const (
	DefaultLimit        = 10
	DefaultGroupSize    = 3
	DefaultDiversity    = 0.5
	DefaultRankConstant = 2
	DefaultSample       = 10 // of a Matrix
	DefaultNeighbours   = 3  // the Limit of a Matrix
)

// Search asks for the best points, or for the best groups of them.
type Search struct {
	Stage
	Offset int
	View   View
	// Explain asks for an explanation, which a search by one dense vector gets anyway.
	Explain bool

	GroupBy    Path // not nil for groups, of which Limit is the number
	GroupSize  int
	WithLookup *WithLookup
}

// Stage ranks the points that pass its filter. If it has prefetches, it ranks only the points that they bring.
type Stage struct {
	Query      Query // nil lists points in the order of their ids
	Prefetch   []Stage
	Using      string
	LookupFrom *LookupFrom
	Filter     Filter // holds for the prefetches too
	Limit      int    // may exceed the number of points
	Threshold  *float32
	Params
}

// Params tune a stage.
type Params struct {
	Exact        bool
	Target       Target
	Oversampling float64 // has no effect, but strict mode can limit it
	IDF          *IDF
}

// IDF says which points count in the rarity of a sparse vector's indices.
type IDF struct {
	Corpus Filter // nil for all
}

// LookupFrom says where the points lie that examples name.
type LookupFrom struct {
	Collection string
	Vector     *string // nil for the stage's Using
}

// WithLookup gives each group the point of a collection whose id is the group's key.
type WithLookup struct {
	Collection string
	View       View
}

// Walk visits the stage and then all its prefetches, at any depth, until an error.
func (s *Stage) Walk(visit func(*Stage) error) error {
	err := visit(s)
	for i := 0; i < len(s.Prefetch) && err == nil; i++ {
		err = s.Prefetch[i].Walk(visit)
	}
	return err
}

// Query is a Nearest, Recommend, Discover, Feedback, Fusion, Formula, Order or Sample, and not a pointer to one.
type Query interface {
	// examples returns the vectors and the points that the query compares others with.
	examples() []Example
}

// Example is a vector, or else a point that has one. No point that an example names is a hit.
type Example struct {
	Vector Vector
	ID     ID
}

// Nearest ranks points by their scores for one example.
type Nearest struct {
	To  Example
	MMR *MMR
}

// MMR reorders the best candidates by maximal marginal relevance: after the best one, each next
// hit is near the query and far from those already taken.
type MMR struct {
	Diversity  float32
	Candidates *int // nil for the stage's Limit
}

// Recommend ranks points by how like some examples they are, and how unlike others.
type Recommend struct {
	Positive, Negative []Example
	Strategy           string // "average_vector", "best_score" or "sum_scores"; "" is the first
}

// Discover ranks points by their side of each pair, and then by the target. With no target it is a context query.
type Discover struct {
	Target  *Example
	Context []Pair
}

// Pair prefers the points that are nearer to Positive than to Negative.
type Pair struct{ Positive, Negative Example }

// Feedback ranks points by the target, corrected by the scores that another model has given to some examples.
// A, B and C are the coefficients of Qdrant's naive strategy.
type Feedback struct {
	Target   Example
	Examples []Example
	Scores   []float32 // one for each of Examples
	A, B, C  float32
}

// Fusion joins the rankings of the prefetches, by reciprocal ranks unless DBSF is set.
type Fusion struct {
	DBSF         bool
	RankConstant *int      // nil for the default
	Weights      []float32 // nil, or one for each prefetch
}

// Formula gives each point of the prefetches the value of an expression.
type Formula struct {
	Expression Expression
	Defaults   Payload // by the names of variables
}

// Expression is one operation of a formula.
type Expression struct {
	Op Op
	// Args are the operands: any number for Sum and Mult, two for Div and Pow, x and perhaps a target for a decay,
	// and one for the other functions.
	Args []Expression

	Value           float32  // of Constant
	Text            string   // the name of a Variable; a Datetime; the key of DatetimeKey or GeoDistance
	Condition       Filter   // of Condition
	Lat, Lon        float64  // the origin of GeoDistance
	ByZero          *float32 // what Div gives for a divisor of 0
	Scale, Midpoint *float32 // of a decay; nil for the defaults
}

// Op is what an Expression computes.
type Op string

// The operations, by Qdrant's names.
const (
	OpConstant    Op = "constant"
	OpVariable    Op = "variable"
	OpCondition   Op = "condition"
	OpGeoDistance Op = "geo_distance"
	OpDatetime    Op = "datetime"
	OpDatetimeKey Op = "datetime_key"
	OpSum         Op = "sum"
	OpMult        Op = "mult"
	OpDiv         Op = "div"
	OpPow         Op = "pow"
	OpNeg         Op = "neg"
	OpAbs         Op = "abs"
	OpSqrt        Op = "sqrt"
	OpExp         Op = "exp"
	OpLog10       Op = "log10"
	OpLn          Op = "ln"
	OpLinDecay    Op = "lin_decay"
	OpExpDecay    Op = "exp_decay"
	OpGaussDecay  Op = "gauss_decay"
)

// Sample takes points at random.
type Sample struct{}

func (q Nearest) examples() []Example   { return []Example{q.To} }
func (q Recommend) examples() []Example { return slices.Concat(q.Positive, q.Negative) }
func (q Feedback) examples() []Example  { return append([]Example{q.Target}, q.Examples...) }
func (Fusion) examples() []Example      { return nil }
func (Formula) examples() []Example     { return nil }
func (Sample) examples() []Example      { return nil }
func (Order) examples() []Example       { return nil }

func (q Discover) examples() (all []Example) {
	for _, pair := range q.Context {
		all = append(all, pair.Positive, pair.Negative)
	}
	if q.Target != nil {
		all = append(all, *q.Target)
	}
	return all
}

// Result answers a Search, with hits or with groups.
type Result struct {
	Hits   Points
	Groups []Group
	// Explanation is nil if the search had no vector to rank by.
	Explanation *segivf.Explanation
}

// Group is the best hits that share a string or an integer.
type Group struct {
	Key    any
	Hits   Points
	Lookup Points // the point that WithLookup finds, if there is one; nil without WithLookup
}

// Matrix asks for the nearest neighbours of each point of a random sample, within that sample.
type Matrix struct {
	Using         string
	Filter        Filter
	Sample, Limit int
}

// Distances answers a Matrix. Point IDs[Rows[i]] has the neighbour IDs[Columns[i]], with the score Scores[i].
type Distances struct {
	IDs           []ID
	Rows, Columns []int
	Scores        []float32
}
