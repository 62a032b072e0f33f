package qdrant

import (
	"fmt"
	"maps"
	"slices"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

type object = map[string]any

// Info returns a collection's info.
func Info(info *service.Info) any {
	vectors := 0
	for _, column := range info.Stats.Columns {
		if !info.Unindexed {
			vectors += column.Vectors
		}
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
	if warnings := warnings(info); warnings != nil {
		result["warnings"] = warnings
	}
	return result
}

// with puts what was set over the defaults.
func with(defaults object, set any) object {
	members, _ := set.(object)
	maps.Copy(defaults, members)
	return defaults
}

// config has Qdrant's defaults for the settings that mean nothing here, but which clients require.
func config(info *service.Info) object {
	set := info.Tuning
	params := with(object{
		"on_disk_payload": true, "shard_number": 1, "replication_factor": 1, "write_consistency_factor": 1,
	}, set["params"])
	describeVectors(params, info)
	config := object{
		"params": params,
		"recall": info.Recall,
		"hnsw_config": with(with(object{"m": 16, "full_scan_threshold": 10_000}, set["hnsw_config"]),
			object{"ef_construct": info.EF}),
		"optimizer_config": with(object{
			"deleted_threshold": 0.2, "vacuum_min_vector_number": 1000,
			"default_segment_number": 0, "flush_interval_sec": 5,
		}, set["optimizers_config"]),
		"wal_config":          with(object{"wal_capacity_mb": 32, "wal_segments_ahead": 0}, set["wal_config"]),
		"quantization_config": set["quantization_config"],
	}
	if set["quantization_config"] == nil && allInt8(info) {
		config["quantization_config"] = int8Records
	}
	if info.Strict != nil {
		config["strict_mode_config"] = info.Strict
	}
	if len(info.Metadata) > 0 {
		config["metadata"] = info.Metadata
	}
	return config
}

var int8Records = object{"scalar": object{"type": "int8"}}

// allInt8 reports whether the collection has dense vectors, and keeps them all as INT8 for no reason of their own.
func allInt8(info *service.Info) (all bool) {
	for name, c := range info.Columns {
		if c.Dim > 0 && (c.Precision != segivf.Int8 || info.Vectors[name]["quantization_config"] != nil) {
			return false
		}
		all = all || c.Dim > 0
	}
	return all
}

// describeVectors adds the columns to params. A text column is searched as a sparse vector of documents is.
func describeVectors(params object, info *service.Info) {
	dense, sparse := object{}, object{}
	for name, c := range info.Columns {
		one := with(object{}, object(info.Vectors[name]))
		if c.Dim == 0 {
			if c.IDF || c.Kind == segivf.TextColumn {
				one["modifier"] = "idf"
			} else if one["modifier"] != "none" {
				delete(one, "modifier")
			}
			sparse[name] = one
			continue
		}
		one["size"], one["distance"] = c.Dim, nameOf(c.Metric, distances)
		if datatype := nameOf(c.Precision, datatypes); datatype != "" && c.Precision != segivf.Float32 {
			one["datatype"] = datatype
		}
		if c.Kind == segivf.MultivectorColumn {
			one["multivector_config"] = object{"comparator": maxSim}
		}
		unsaid := one["quantization_config"] == nil && info.Tuning["quantization_config"] == nil
		if c.Precision == segivf.Int8 && unsaid {
			one["quantization_config"] = int8Records
		}
		dense[name] = one
	}
	params["vectors"] = dense
	if unnamed, ok := dense[""]; ok && len(dense) == 1 {
		params["vectors"] = unnamed
	}
	if len(sparse) > 0 {
		params["sparse_vectors"] = sparse
	}
}

func nameOf[T comparable](value T, names map[string]T) string {
	for name, named := range names {
		if named == value {
			return name
		}
	}
	return ""
}

// warnings are of the settings that contradict each other, even in Qdrant.
func warnings(info *service.Info) (warnings []object) {
	for _, name := range slices.Sorted(maps.Keys(info.Columns)) {
		c, own := info.Columns[name], info.Vectors[name]
		inline := with(with(object{}, info.Tuning["hnsw_config"]), own["hnsw_config"])["inline_storage"] == true
		quantised := own["quantization_config"] != nil || info.Tuning["quantization_config"] != nil
		if inline && (c.Kind == segivf.MultivectorColumn || c.Kind == segivf.DenseColumn && !quantised) {
			const format = "hnsw_config.inline_storage is for quantized dense vectors, which %q is not"
			warnings = append(warnings, object{"message": fmt.Sprintf(format, name)})
		}
	}
	return warnings
}
