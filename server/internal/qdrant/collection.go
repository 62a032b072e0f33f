package qdrant

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

var distances = map[segivf.Metric]string{segivf.Cosine: "Cosine", segivf.Dot: "Dot", segivf.L2: "Euclid"}

// collectionFields are common to creating a collection and updating one.
type collectionFields struct {
	Metadata     service.Payload `json:"metadata"`
	Quantization service.Payload `json:"quantization_config"`
	Sparse       refused         `json:"sparse_vectors"`
	Strict       strictMode      `json:"strict_mode_config"`
	Recall       *float64        `json:"recall"`
	HNSW         hnswConfig      `json:"hnsw_config"`
	Optimizers   ignored         `json:"optimizers_config"`
	Rescoring    ignored         `json:"rescoring_strategy"`
}

type hnswConfig struct {
	EF     *int           `json:"ef_construct"` // Qdrant also searches with it, unless a search has hnsw_ef
	Tuning jsontext.Value `json:",embed"`
}

// Config translates the settings that have an effect.
func (f *collectionFields) Config() service.Config {
	return service.Config{Metadata: f.Metadata, Recall: f.Recall, EF: f.HNSW.EF}
}

type strictMode struct{}

func (*strictMode) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	var config service.Payload
	if err := json.UnmarshalDecode(d, &config); err != nil || config["enabled"] != true {
		return err
	}
	return unsupported("strict mode")
}

// UpdateCollection changes a collection's metadata and recall target. Its other fields only tune Qdrant.
type UpdateCollection struct {
	collectionFields
	Vectors      ignored `json:"vectors"`
	Params       ignored `json:"params"`
	Quantization ignored `json:"quantization_config"`
}

// CreateCollection makes a collection.
type CreateCollection struct {
	collectionFields
	Vectors       vectorsConfig `json:"vectors"`
	Sharding      string        `json:"sharding_method"`
	InitFrom      refused       `json:"init_from"`
	Shards        ignored       `json:"shard_number"`
	Replicas      ignored       `json:"replication_factor"`
	Consistency   ignored       `json:"write_consistency_factor"`
	OnDiskPayload ignored       `json:"on_disk_payload"`
	Payload       ignored       `json:"payload"`
	IDTracker     ignored       `json:"id_tracker"`
	WAL           ignored       `json:"wal_config"`
}

type vectorParams struct {
	Size         *int            `json:"size"`
	Distance     string          `json:"distance"`
	Quantization service.Payload `json:"quantization_config"`
	Datatype     string          `json:"datatype"`
	Multivector  refused         `json:"multivector_config"`
	HNSW         ignored         `json:"hnsw_config"`
	OnDisk       ignored         `json:"on_disk"`
	Memory       ignored         `json:"memory"`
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

// Columns checks the request and returns the index's columns.
func (c *CreateCollection) Columns() (map[string]segivf.Column, error) {
	if len(c.Vectors) == 0 {
		return nil, unsupported("a collection without dense vectors")
	}
	if c.Sharding != "" && c.Sharding != "auto" {
		return nil, unsupported("custom sharding")
	}
	if err := service.AtMost("vectors", len(c.Vectors), maxVectors); err != nil {
		return nil, err
	}
	columns := map[string]segivf.Column{}
	for name, v := range c.Vectors {
		column := segivf.Column{Precision: segivf.Float32}
		if v.Quantization != nil || c.Quantization != nil {
			column.Precision = segivf.Int8
		}
		for metric, distance := range distances {
			if v.Distance == distance {
				column.Metric = metric
			}
		}
		switch {
		case v.Size == nil || v.Distance == "":
			return nil, invalid("vector %.40q needs a size and a distance", name)
		case column.Metric == 0:
			return nil, invalid("not supported: the distance %.40q; use Cosine, Dot or Euclid", v.Distance)
		case v.Datatype != "" && v.Datatype != "float32":
			return nil, invalid("not supported: the datatype %.40q; use float32", v.Datatype)
		}
		column.Dim = *v.Size
		if err := service.Within("size", column.Dim, 1, maxSize); err != nil {
			return nil, err
		}
		columns[name] = column
	}
	return columns, nil
}

type object = map[string]any

// Info returns a collection's info.
func Info(info *service.Info) any {
	vectors := 0
	for _, column := range info.Stats.Columns {
		vectors += column.Vectors
	}
	result := object{
		"status":                "green",
		"optimizer_status":      "ok",
		"points_count":          info.Stats.Rows,
		"indexed_vectors_count": vectors,
		"segments_count":        len(info.Stats.Segments),
		"config":                config(info),
		"payload_schema":        payloadSchema(info),
	}
	if a := info.Stats.Audit; a.Queries > 0 {
		result["audit"] = object{"queries": a.Queries, "recall": a.Recall, "low": a.Low, "high": a.High}
	}
	return result
}

// config has Qdrant's defaults for the settings that mean nothing here, but which clients require.
func config(info *service.Info) object {
	int8Records := object{"scalar": object{"type": "int8"}}
	vectors, quantised := object{}, 0
	for name, c := range info.Columns {
		params := object{"size": c.Dim, "distance": distances[c.Metric]}
		if c.Precision == segivf.Int8 {
			params["quantization_config"] = int8Records
			quantised++
		}
		vectors[name] = params
	}
	if unnamed, ok := vectors[""].(object); ok && len(vectors) == 1 {
		vectors = unnamed
	}
	config := object{
		"params": object{
			"vectors": vectors, "on_disk_payload": true,
			"shard_number": 1, "replication_factor": 1, "write_consistency_factor": 1,
		},
		"recall":      info.Recall,
		"hnsw_config": object{"m": 16, "ef_construct": info.EF, "full_scan_threshold": 10_000},
		"optimizer_config": object{
			"deleted_threshold": 0.2, "vacuum_min_vector_number": 1000,
			"default_segment_number": 0, "flush_interval_sec": 5,
		},
	}
	if quantised == len(info.Columns) {
		config["quantization_config"] = int8Records
	}
	if len(info.Metadata) > 0 {
		config["metadata"] = info.Metadata
	}
	return config
}
