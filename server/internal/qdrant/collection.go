package qdrant

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

var (
	distances = map[string]segivf.Metric{
		"Cosine": segivf.Cosine, "Dot": segivf.Dot, "Euclid": segivf.L2, "Manhattan": segivf.L1,
	}
	datatypes = map[string]segivf.Precision{
		"float32": segivf.Float32, "float16": segivf.Float16, "uint8": segivf.Uint8, "turbo4": segivf.Int6,
	}
)

const maxSim = "max_sim"

// collectionFields are common to creating a collection and updating one.
type collectionFields struct {
	Metadata        service.Payload            `json:"metadata"`
	Sparse          map[string]service.Payload `json:"sparse_vectors"`
	Strict          strictMode                 `json:"strict_mode_config"`
	Recall          *float64                   `json:"recall"`
	HNSW            service.Payload            `json:"hnsw_config"`
	Quantization    setting                    `json:"quantization_config"`
	OldQuantization setting                    `json:"quantization"`
	Optimizers      setting                    `json:"optimizers_config"`
	OldOptimizers   setting                    `json:"optimizer_config"`
	Rescoring       ignored                    `json:"rescoring_strategy"`
}

// config translates the fields, and adds more of the collection's tuning.
func (f *collectionFields) config(more object) (service.Config, error) {
	config := service.Config{
		Metadata: f.Metadata, Recall: f.Recall, Strict: f.Strict.change,
		IDF: map[string]bool{}, Dense: map[string]service.Payload{}, Sparse: map[string]service.Payload{},
		Tuning: collectionTuning.of(with(object{
			"hnsw_config":         object(f.HNSW),
			"quantization_config": f.Quantization.value, "quantization": f.OldQuantization.value,
			"optimizers_config": f.Optimizers.value, "optimizer_config": f.OldOptimizers.value,
		}, more)),
	}
	optimizers, _ := config.Tuning["optimizers_config"].(service.Payload)
	if threshold, ok := optimizers["indexing_threshold"].(int64); ok {
		config.Indexing = new(threshold > 0)
	}
	// Qdrant also searches with this ef, unless a search has its own.
	switch ef := f.HNSW["ef_construct"].(type) {
	case nil:
	case int64:
		config.EF = new(int(ef))
	default:
		return config, invalid("hnsw_config.ef_construct must be an integer")
	}
	for name, params := range f.Sparse {
		column, err := sparseColumn(name, params)
		if err != nil {
			return config, err
		}
		config.Sparse[name] = sparseTuning.of(params)
		if params["modifier"] != nil {
			config.IDF[name] = column.IDF
		}
	}
	return config, nil
}

func sparseColumn(name string, params object) (segivf.Column, error) {
	column := segivf.Column{Kind: segivf.SparseColumn, IDF: params["modifier"] == "idf"}
	for member := range params {
		if sparseTuning[member] == nil {
			return column, invalid("unknown field %.100q (in the sparse vector %.255q)", member, name)
		}
	}
	index, _ := params["index"].(object)
	switch modifier := params["modifier"]; {
	case modifier != nil && sparseTuning["modifier"](modifier) == nil:
		return column, invalid("the modifier of %.255q must be idf or none", name)
	case index["datatype"] == "turbo4":
		return column, service.Violation("sparse_vectors.?.index.datatype", "sparse vectors do not support turbo4")
	}
	return column, nil
}

// UpdateCollection changes a collection's settings.
type UpdateCollection struct {
	collectionFields
	Vectors setting `json:"vectors"`
	Params  setting `json:"params"`
}

// Config translates the request.
func (u *UpdateCollection) Config() (service.Config, error) {
	config, err := u.config(object{"params": u.Params.value})
	vectors, _ := u.Vectors.value.(object)
	for name, params := range vectors {
		given, _ := params.(object)
		config.Dense[name] = vectorTuning.of(given)
	}
	return config, err
}

// CreateCollection makes a collection.
type CreateCollection struct {
	collectionFields
	Vectors       vectorsConfig `json:"vectors"`
	Sharding      string        `json:"sharding_method"`
	InitFrom      refused       `json:"init_from"`
	Shards        setting       `json:"shard_number"`
	Replicas      setting       `json:"replication_factor"`
	Consistency   setting       `json:"write_consistency_factor"`
	OnDiskPayload setting       `json:"on_disk_payload"`
	Payload       setting       `json:"payload"`
	WAL           setting       `json:"wal_config"`
	IDTracker     ignored       `json:"id_tracker"`
}

// Translate checks the request, and returns the index's columns and the other settings.
func (c *CreateCollection) Translate() (columns map[string]segivf.Column, config service.Config, err error) {
	if c.Sharding != "" && c.Sharding != "auto" {
		return nil, config, unsupported("custom sharding; give a payload index is_tenant instead")
	}
	config, err = c.config(object{"wal_config": c.WAL.value, "params": object{
		"shard_number": c.Shards.value, "sharding_method": c.Sharding, "replication_factor": c.Replicas.value,
		"write_consistency_factor": c.Consistency.value,
		"on_disk_payload":          c.OnDiskPayload.value, "payload": c.Payload.value,
	}})
	if err := cmp.Or(err, service.AtMost("vectors", len(c.Vectors)+len(c.Sparse), maxVectors)); err != nil {
		return nil, config, err
	}
	columns = map[string]segivf.Column{}
	for name, v := range c.Vectors {
		columns[name], err = v.column(name, c.Quantization.isObject() || c.OldQuantization.isObject())
		if err != nil {
			return nil, config, err
		}
		config.Dense[name] = v.tuning()
	}
	for name := range c.Sparse {
		if name == "" {
			return nil, config, invalid("Wrong input: Sparse vector name cannot be empty")
		}
		if _, taken := columns[name]; taken {
			const format = "Wrong input: Dense and sparse vector names must be unique - duplicate found with '%.255s'"
			return nil, config, invalid(format, name)
		}
		columns[name] = segivf.Column{Kind: segivf.SparseColumn, IDF: config.IDF[name]}
	}
	return columns, config, nil
}

type vectorParams struct {
	Size        *int   `json:"size"`
	Distance    string `json:"distance"`
	Datatype    string `json:"datatype"`
	Multivector struct {
		Comparator string `json:"comparator"`
	} `json:"multivector_config"`
	Quantization    setting `json:"quantization_config"`
	OldQuantization setting `json:"quantization"`
	HNSW            setting `json:"hnsw_config"`
	OnDisk          setting `json:"on_disk"`
	Memory          setting `json:"memory"`
}

// column takes whether the collection asks for quantization.
func (v *vectorParams) column(name string, quantised bool) (segivf.Column, error) {
	c := segivf.Column{Metric: distances[v.Distance], Precision: datatypes[cmp.Or(v.Datatype, "float32")]}
	switch {
	case v.Size == nil || v.Distance == "":
		return c, invalid("vector %.40q needs a size and a distance", name)
	case c.Metric == 0:
		return c, invalid("there is no distance %.40q: use Cosine, Dot, Euclid or Manhattan", v.Distance)
	case c.Precision == 0:
		return c, invalid("there is no datatype %.40q: use float32, float16, uint8 or turbo4", v.Datatype)
	case v.Multivector.Comparator == maxSim:
		c.Kind = segivf.MultivectorColumn
	case v.Multivector.Comparator != "":
		return c, invalid("there is no comparator %.40q: use %s", v.Multivector.Comparator, maxSim)
	}
	quantised = quantised || v.Quantization.isObject() || v.OldQuantization.isObject()
	if quantised && c.Precision == segivf.Float32 && c.Metric != segivf.L1 {
		c.Precision = segivf.Int8
	}
	c.Dim = *v.Size
	field := "vectors.size"
	if name != "" {
		field = "vectors." + name + ".size"
	}
	return c, service.Within(field, c.Dim, 1, maxSize)
}

func (v *vectorParams) tuning() service.Payload {
	tuning := vectorTuning.of(object{
		"hnsw_config": v.HNSW.value, "on_disk": v.OnDisk.value, "memory": v.Memory.value,
		"quantization_config": v.Quantization.value, "quantization": v.OldQuantization.value,
	})
	if v.Datatype == "float32" { // the column tells any other
		tuning["datatype"] = v.Datatype
	}
	return tuning
}

type vectorsConfig map[string]vectorParams

func (c *vectorsConfig) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	raw, err := d.ReadValue()
	if err != nil {
		return err
	}
	// A vector may be named "size", so the kind of that member tells the two forms apart.
	var probe struct {
		Size     jsontext.Value `json:"size"`
		Distance jsontext.Value `json:"distance"`
	}
	if json.Unmarshal(raw, &probe) != nil {
		return invalid("expected an object")
	}
	if probe.Size.Kind() != '0' && probe.Distance.Kind() != '"' {
		return decode(raw, (*map[string]vectorParams)(c), d.Options())
	}
	var one vectorParams
	err = decode(raw, &one, d.Options())
	*c = vectorsConfig{"": one}
	return err
}

// CreateVector adds a named vector to a collection.
type CreateVector struct {
	Dense  *vectorParams `json:"dense"`
	Sparse *struct {
		Modifier setting `json:"modifier"`
		Datatype setting `json:"datatype"`
	} `json:"sparse"`
}

// Translate checks the request, and returns the column with its tuning.
func (c *CreateVector) Translate(name string) (column segivf.Column, tuning service.Payload, err error) {
	switch {
	case (c.Dense == nil) == (c.Sparse == nil):
		return column, nil, invalid("a vector needs either dense or sparse")
	case c.Dense != nil:
		column, err = c.Dense.column(name, false)
		return column, c.Dense.tuning(), err
	}
	params := object{"modifier": c.Sparse.Modifier.value, "index": object{"datatype": c.Sparse.Datatype.value}}
	column, err = sparseColumn(name, params)
	return column, sparseTuning.of(params), err
}
