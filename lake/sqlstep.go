package lake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf/lake/internal/table"
)

// nameFile, in an index's folder, holds the definition that SQL's CREATE INDEX gave.
const nameFile = "name.json"

type definition struct {
	Name    string            `json:"name"`
	Options map[string]string `json:"options"`
}

// statement is SQL's CREATE, REFRESH or DROP INDEX.
type statement struct {
	definition
	// Column is given only to create an index.
	Column string `json:"column"`
	// Columns are the present names of the columns that may have the index.
	Columns []string `json:"columns"`
}

// sqlOptions are a definition's options, parsed.
type sqlOptions struct {
	IndexOptions
	// dim is 0 if any dimension will do.
	dim uint64
}

func (d definition) parse() (sqlOptions, error) {
	o := sqlOptions{IndexOptions: IndexOptions{Metric: Cosine}}
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		if err := o.set(strings.ToLower(key), strings.ToLower(d.Options[key])); err != nil {
			return o, fmt.Errorf("the option %q of index %q: %w", key, d.Name, err)
		}
	}
	return o, nil
}

func (o *sqlOptions) set(key, value string) (err error) {
	switch key {
	case "vector.metric":
		err = o.Metric.UnmarshalText([]byte(value))
	case "vector.precision":
		err = o.Precision.UnmarshalText([]byte(value))
	case "vector.quantizer":
		err = o.Coarse.UnmarshalText([]byte(strings.TrimPrefix(value, "ivf_")))
	case "vector.kind":
		o.Kind = Kind(value)
	case "vector.regions":
		o.Regions = Regions(value)
	case "vector.shard_rows":
		o.ShardRows, err = strconv.ParseInt(value, 10, 64)
	case "vector.skip_bad_vectors":
		o.SkipBadVectors, err = strconv.ParseBool(value)
	case "vector.dimension":
		o.dim, err = strconv.ParseUint(value, 10, 32)
	case "vector.num_clusters": // Hudi's proposal has it, and each shard chooses its own.
		_, err = strconv.ParseUint(value, 10, 32)
	default:
		err = errors.New("it is none of vector.metric, .precision, .quantizer, .kind, .regions, .shard_rows, " +
			".skip_bad_vectors, .dimension and .num_clusters")
	}
	return err
}

// definitions returns those of the table, by index.
func (t *Table) definitions(ctx context.Context) (map[string]definition, error) {
	objects, err := t.info.Files.List(ctx, t.folder)
	if err != nil {
		return nil, err
	}
	all := map[string]definition{}
	for _, object := range objects {
		if index, name, _ := strings.Cut(object.Name, "/"); name == nameFile {
			var d definition
			if err := t.info.Files.ReadJSON(ctx, t.store(index).URI(nameFile), &d); err != nil {
				return nil, err
			}
			all[index] = d
		}
	}
	return all, nil
}

// indexCalled returns "" if no index has the name, in any case.
func indexCalled(name string, all map[string]definition) string {
	for index, d := range all {
		if strings.EqualFold(d.Name, name) {
			return index
		}
	}
	return ""
}

// findIndex says whether the table has the statement's index, and whether it has any that is built.
func (t *Table) findIndex(ctx context.Context, s statement) (map[string]bool, error) {
	all, err := t.definitions(ctx)
	if err != nil {
		return nil, err
	}
	pointers, err := t.format.Pointers(ctx)
	return map[string]bool{"found": indexCalled(s.Name, all) != "", "any": len(pointers) > 0}, err
}

// existing returns the statement's index and its options. They lack a column if the table has dropped it.
func (t *Table) existing(ctx context.Context, s statement) (string, sqlOptions, error) {
	all, err := t.definitions(ctx)
	if err != nil {
		return "", sqlOptions{}, err
	}
	index := indexCalled(s.Name, all)
	if index == "" {
		return "", sqlOptions{}, fmt.Errorf("table %s has no index %q", t.info.Name, s.Name)
	}
	o, err := all[index].parse()
	if err != nil {
		return "", o, err
	}
	for _, name := range s.Columns {
		c, err := table.Find(ctx, t.format, "", name)
		if err != nil {
			return "", o, err
		}
		if indexName(c, o.Metric) == index {
			o.Column = name
		}
	}
	return index, o, nil
}

// optionsOf returns how to create or refresh the statement's index.
func (t *Table) optionsOf(ctx context.Context, s statement) (sqlOptions, error) {
	if s.Column == "" {
		_, o, err := t.existing(ctx, s)
		if err == nil && o.Column == "" {
			err = fmt.Errorf("table %s no longer has the column of index %q", t.info.Name, s.Name)
		}
		return o, err
	}
	o, err := s.parse()
	if err != nil {
		return o, err
	}
	o.Column = s.Column
	c, err := table.Find(ctx, t.format, "", s.Column)
	if err != nil {
		return o, err
	}
	all, err := t.definitions(ctx)
	if index := indexCalled(s.Name, all); index != "" {
		return o, fmt.Errorf("table %s already has an index %q", t.info.Name, all[index].Name)
	}
	if other, ok := all[indexName(c, o.Metric)]; ok {
		return o, fmt.Errorf("column %q already has the index %q by %s", s.Column, other.Name, o.Metric)
	}
	return o, err
}

// planStatement is planBuild for CREATE INDEX and REFRESH INDEX.
func (t *Table) planStatement(ctx context.Context, s statement, snapshot string, tasks int) (*pendingBuild, error) {
	o, err := t.optionsOf(ctx, s)
	if err != nil {
		return nil, err
	}
	o.Snapshot = snapshot
	p, err := t.planBuild(ctx, o.IndexOptions, tasks)
	if err != nil {
		return nil, err
	}
	dim := p.Report.Dim
	if p.Plan != nil {
		dim = p.Plan.Next.Spec.Dim
	}
	if dim != 0 && o.dim != 0 && uint64(dim) != o.dim {
		return nil, fmt.Errorf("a vector of column %q has %d values, not %d as vector.dimension says",
			o.Column, dim, o.dim)
	}
	return p, nil
}

// define gives an index its name. That comes last, so that a CREATE INDEX which fails can be run again.
func (t *Table) define(ctx context.Context, index string, d definition) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	err = t.info.Files.PutNew(ctx, t.store(index).URI(nameFile), bytes.NewReader(text))
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another statement named the index first, so it isn't %q", d.Name)
	}
	return err
}

func (t *Table) dropIndex(ctx context.Context, s statement) error {
	index, o, err := t.existing(ctx, s)
	if err != nil {
		return err
	}
	if o.Column == "" {
		return t.info.Files.Remove(ctx, t.store(index).URI(nameFile))
	}
	_, err = t.Drop(ctx, Selection{Column: o.Column, Metric: o.Metric})
	return err
}
