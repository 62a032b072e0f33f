package segivf

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// Metric is the measure that a column ranks by. Its text forms are cosine, dot, l2 and l1.
type Metric = codec.Metric

// The metrics. Under all but Cosine, a vector is zero or has a length from 1e-18 to 4e18.
const (
	Cosine = codec.Cosine // the default; a zero vector is stored and scores 0
	Dot    = codec.Dot
	L2     = codec.L2 // the unsquared distance, so less is better
	// L1 is the Manhattan distance. Its precision is Float32, or else Float16 or Uint8.
	L1 = codec.L1
)

// Precision is how vectors are stored for the final score. Its text forms are int8, float32, float16, int6 and uint8.
type Precision = codec.Precision

// The precisions. Up to 16 dimensions, vectors are always stored exactly.
const (
	Int8    = codec.Int8    // the default: a byte for each dimension
	Float32 = codec.Float32 // the caller's exact vector
	// Float16 is the caller's vector in half precision. Its largest magnitude must be 0, or from 2⁻¹⁴ to 65,504.
	Float16 = codec.Float16
	// Int6 makes the smallest index, at under half the size of Int8's. It stores five bits for each dimension, and
	// takes a sixth from the coarse code, which must be RaBitQ and is so by default.
	Int6 = codec.Int6
	// Uint8 is the caller's exact vector, which must have only whole numbers from 0 to 255.
	Uint8 = codec.Uint8
)

// Coarse is the code that searches scan. Its text forms are nitrox2, hamming and rabitq.
type Coarse = codec.Coarse

// The coarse codes.
const (
	Nitrox2 = codec.Nitrox2 // the default: two bits for each dimension, against a precise query
	Hamming = codec.Hamming // the same bits against the query's own code, which caps recall
	RaBitQ  = codec.RaBitQ  // one bit for each dimension: smaller, and reranks more rows
)

// ReadPath is how a rerank reads stored vectors. Results never depend on it.
type ReadPath = iopath.Path

// The read paths.
const (
	ReadAuto   = iopath.Auto   // the default: mapped while the vectors are in memory, batched otherwise
	ReadMapped = iopath.Mapped // through the mapping
	ReadRing   = iopath.Ring   // in batches, through io_uring where the system allows it
)

// Layout shapes the cells of new segments. The defaults suit nearly all data.
type Layout struct {
	// CellFactor gives a segment of n rows about CellFactor·√n cells. The default is 8, and 4 for an Int6 column.
	CellFactor float64
	// Spill is the number of further cells, up to 3, that get a copy of a row's coarse code.
	// -1 means none. The default is 1, and none for an Int6 column.
	Spill int
	// SpillMargin, if not zero, spills only rows whose second cell is at most this many times
	// as far away as their first.
	SpillMargin float64
}

// Column describes a column. A zero field takes the stored value, or else the default.
type Column struct {
	// The first three describe the vectors of a dense column or of a multivector one, and the next three only those
	// of a dense one.
	Dim       int // from 1 to 16,384
	Metric    Metric
	Precision Precision
	Coarse    Coarse

	// Centre is subtracted from every vector before it is encoded. It is normally learnt from the
	// first 2,048 vectors, and moves if the live vectors leave it. One that is given never moves:
	// give it to make the codes of several indexes agree.
	Centre []float32
	// NoCentre encodes the vectors about the origin.
	NoCentre bool

	Kind Kind `json:",omitzero"`
	// Field is the path, as in a Filter, of the strings that a text column holds. The default is the field that has
	// the column's name. Values of other types are left out.
	Field string `json:",omitzero"`
	// Language is one of Languages, and chooses a text column's stop words and stemmer. The default is english, and
	// neutral has neither.
	Language string `json:",omitzero"`
	// IDF makes a sparse column weigh each index by its inverse document frequency, as BM25 does.
	IDF bool `json:",omitzero"`
}

// Options says how to create or open an index. The zero value opens an existing one.
// Open refuses options that contradict its columns, which only AddColumn and DropColumn change.
type Options struct {
	// These describe the column named "", which Doc.Vector and a Query use by default. See Column.
	Dim       int
	Metric    Metric
	Precision Precision
	Coarse    Coarse
	Centre    []float32
	NoCentre  bool

	// Columns describes named columns, up to 64 in all.
	Columns map[string]Column
	// Create makes an index where there is none, even if the options describe no column.
	Create bool
	// Layout is stored with the index. Fields that are not zero replace the stored ones.
	Layout Layout
	// Tenant and Expiry are paths of fields, as for SetTenant and SetExpiry. They are stored with the index.
	// One that is not empty replaces the stored one, and Open commits that.
	Tenant, Expiry string
	// Clock gives the time by which documents expire. The default is time.Now.
	Clock func() time.Time

	// ClientIDs takes and gives the ids of a server's collection as its clients write them. Without it they are as
	// stored: 42 is padded to 20 digits, and a UUID follows "uuid:". It has no effect on any other index.
	ClientIDs bool

	// ReadOnly opens an index without locking or changing it. Refresh then moves to the latest commit.
	ReadOnly bool
	// RefreshInterval, if positive, calls Refresh that often.
	RefreshInterval time.Duration
	// MemoryBudget bounds the heap that buffered writes, flushes and merges take together, in bytes,
	// with the room that Go's collector needs. A quarter is for buffered writes. The default is 512 MiB.
	MemoryBudget int64
	// Workers is the number of goroutines that encode and cluster. The default is GOMAXPROCS.
	Workers int

	// Reads forces a read path.
	Reads ReadPath
	// CacheBudget is the memory in bytes that searches may count on, for choosing the read path and
	// for pinning. The default is what the process's cgroup or the host has to spare.
	CacheBudget int64
	// NoPin leaves the coarse codes in the page cache, rather than copying them to memory of their own.
	NoPin bool

	// Audit, from 0 to 1, is the share of searches that are sampled to measure their recall, for Stats.Audit.
	// As many of those as fit in 2% of one core, for the whole process, are run again exactly in the background.
	// So 1 suits any load. The default is none.
	Audit float64

	// Resources, if not nil, is a budget that the index shares with others. MemoryBudget then bounds
	// this index's part of it, and CacheBudget must be left to Resources.
	Resources *Resources

	// Logger receives notices and errors of background work. The default is silent.
	Logger *slog.Logger
	Events Events
}

const defaultMemory = 512 << 20

func (o *Options) fill() error {
	if o.MemoryBudget < 0 || o.CacheBudget < 0 || o.Workers < 0 || o.RefreshInterval < 0 {
		return errs.Invalid("MemoryBudget, CacheBudget, Workers and RefreshInterval cannot be negative")
	}
	if !(o.Audit >= 0 && o.Audit <= 1) {
		return errs.Invalid("Audit %v is outside 0 to 1", o.Audit)
	}
	if o.Reads > ReadRing {
		return errs.Invalid("unknown read path %d", o.Reads)
	}
	if o.Resources != nil {
		if o.CacheBudget != 0 {
			return errs.Invalid("an index that shares Resources takes its CacheBudget from them")
		}
		if err := o.Resources.prepare(); err != nil {
			return err
		}
		o.MemoryBudget = cmp.Or(o.MemoryBudget, o.Resources.MemoryBudget)
	}
	o.MemoryBudget, o.Workers = cmp.Or(o.MemoryBudget, defaultMemory), cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))

	if o.Clock == nil {
		o.Clock = time.Now
	}

	columns := map[string]Column{}
	maps.Copy(columns, o.Columns)
	if o.Dim != 0 || o.Metric != 0 || o.Precision != 0 || o.Coarse != 0 || o.Centre != nil || o.NoCentre {
		if _, twice := columns[""]; twice {
			return errs.Invalid(`the column named "" is described both by Options and by Options.Columns`)
		}
		columns[""] = Column{
			Dim: o.Dim, Metric: o.Metric, Precision: o.Precision, Coarse: o.Coarse,
			Centre: o.Centre, NoCentre: o.NoCentre,
		}
	}
	o.Columns = columns
	return cmp.Or(segment.Layout(o.Layout).Validate(), o.roles(segment.Roles{}).CheckPaths())
}

// creates reports whether the options describe a new index.
func (o *Options) creates() bool { return !o.ReadOnly && (o.Create || len(o.Columns) > 0) }

// choose returns the schema that a writer goes on with, given the one that is stored in dir, if any.
func (o *Options) choose(dir string, stored *segment.Schema) (segment.Schema, error) {
	switch {
	case stored != nil:
		return o.check(dir, *stored)
	case !o.creates():
		return segment.Schema{}, fmt.Errorf("%w in %s", ErrNoIndex, dir)
	}
	return o.create()
}

// create returns the schema of a new index.
func (o *Options) create() (segment.Schema, error) {
	schema := segment.Schema{Index: segment.NewID(), Layout: segment.Layout(o.Layout), Roles: o.roles(segment.Roles{})}
	for _, name := range slices.Sorted(maps.Keys(o.Columns)) {
		column, err := o.Columns[name].create(name)
		if err == nil {
			err = insert(&schema, column)
		}
		if err != nil {
			return schema, err
		}
	}
	return schema, nil
}

// check refuses options that contradict an index's schema, and returns the schema to go on with.
func (o *Options) check(dir string, schema segment.Schema) (segment.Schema, error) {
	schema.Columns = slices.Clone(schema.Columns)
	for name, c := range o.Columns {
		at, err := schema.Need(name)
		if err != nil && c.Kind == TextColumn {
			const format = "%s has no text column %q, and opening adds none: `segivf add INDEX --text FIELD` does"
			return schema, errs.Invalid(format, dir, name)
		} else if err != nil {
			return schema, fmt.Errorf("%s: %w", dir, err)
		}
		if stored := schema.Columns[at]; stored.Kind != segment.DenseKind || !c.onlyDense() {
			if err := c.agrees(stored, dir); err != nil {
				return schema, err
			}
			continue
		}
		stored := schema.Columns[at].Codec
		asked, err := c.codec(name, stored.Spec)
		switch {
		case err != nil:
			return schema, err
		case asked.Spec != stored.Spec:
			return schema, errs.Invalid("column %q of %s has %v, and the options ask for %v",
				name, dir, stored.Spec, asked.Spec)
		case asked.Raw():
		case !schema.Columns[at].Had(asked):
			return schema, errs.Invalid("column %q of %s has another centre than the options ask for", name, dir)
		default:
			schema.Columns[at].Fixed = true
		}
	}
	schema.Layout = segment.Layout(o.Layout).Or(schema.Layout)
	return schema, nil
}
