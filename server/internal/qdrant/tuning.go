package qdrant

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// setting is the value of a field that only tunes Qdrant, as a payload would hold it. A list counts as none.
type setting struct{ value any }

func (s *setting) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case '[':
		return d.SkipValue()
	case '{':
		var members service.Payload
		err := json.UnmarshalDecode(d, &members)
		s.value = object(members)
		return err
	}
	token, err := d.ReadToken()
	if err == nil {
		s.value, err = service.Scalar(token)
	}
	return err
}

func (s setting) isObject() bool {
	_, ok := s.value.(object)
	return ok
}

// form describes a setting that only tunes Qdrant. It returns the part of a value that is worth echoing, or nil.
// The rest is dropped and not refused: it has no effect, and a client could not read it back.
type form func(value any) any

func flag(value any) any {
	if _, ok := value.(bool); ok {
		return value
	}
	return nil
}

func atLeast(least int64) form {
	return func(value any) any {
		if n, ok := value.(int64); ok && n >= least {
			return value
		}
		return nil
	}
}

func share(value any) any {
	if x, ok := value.(float64); ok && x >= 0 && x <= 1 || value == int64(0) || value == int64(1) {
		return value
	}
	return nil
}

func oneOf(words ...string) form {
	return func(value any) any {
		if word, ok := value.(string); ok && slices.Contains(words, word) {
			return value
		}
		return nil
	}
}

// members describes an object.
type members map[string]form

// oldNames are those that some settings had in earlier versions of Qdrant.
var oldNames = map[string]string{
	"quantization_config": "quantization",
	"optimizers_config":   "optimizer_config",
	"full_scan_threshold": "full_scan_threshold_kb",
	"max_segment_size":    "max_segment_size_kb",
	"memmap_threshold":    "memmap_threshold_kb",
	"indexing_threshold":  "indexing_threshold_kb",
}

// of returns the members that are worth echoing, under their present names.
func (m members) of(given object) service.Payload {
	kept := service.Payload{}
	for name, form := range m {
		value := given[name]
		if old, ok := oldNames[name]; ok && value == nil {
			value = given[old]
		}
		switch value := form(value); value.(type) {
		case nil:
		case removal:
			kept[name] = nil
		default:
			kept[name] = value
		}
	}
	return kept
}

// removal is what a form returns to unset its setting.
type removal struct{}

// form makes the object a setting whose members change one by one.
func (m members) form(value any) any {
	given, _ := value.(object)
	if kept := m.of(given); len(kept) > 0 {
		return kept
	}
	return nil
}

var (
	count  = atLeast(0)
	memory = oneOf("cold", "cached", "pinned")

	hnswTuning = members{
		"m": count, "ef_construct": atLeast(4), "full_scan_threshold": count, "max_indexing_threads": count,
		"on_disk": flag, "memory": memory, "payload_m": count, "inline_storage": flag,
	}
	optimizerTuning = members{
		"deleted_threshold": share, "vacuum_min_vector_number": atLeast(100), "default_segment_number": count,
		"max_segment_size": atLeast(1), "memmap_threshold": count, "indexing_threshold": count,
		"flush_interval_sec": count, "max_optimization_threads": threads, "prevent_unoptimized": flag,
	}
	walTuning = members{"wal_capacity_mb": atLeast(1), "wal_segments_ahead": count, "wal_retain_closed": atLeast(1)}

	// paramsTuning lies at the top of a request to create a collection, and otherwise under params.
	paramsTuning = members{
		"shard_number": atLeast(1), "sharding_method": oneOf("auto"),
		"replication_factor": atLeast(1), "write_consistency_factor": atLeast(1),
		"read_fan_out_factor": count, "read_fan_out_delay_ms": count,
		"on_disk_payload": flag, "payload": members{"memory": memory}.form,
	}
	collectionTuning = members{
		"params": paramsTuning.form, "hnsw_config": hnswTuning.form, "optimizers_config": optimizerTuning.form,
		"wal_config": walTuning.form, "quantization_config": quantization,
	}
	vectorTuning = members{
		"hnsw_config": hnswTuning.form, "quantization_config": quantization, "on_disk": flag, "memory": memory,
	}
	sparseTuning = members{
		"modifier": oneOf("none", "idf"),
		"index": members{
			"full_scan_threshold": count, "on_disk": flag, "memory": memory,
			"datatype": oneOf("float32", "float16", "uint8"),
		}.form,
	}

	quantizers = map[string]members{
		"scalar":  {"quantile": share, "always_ram": flag, "memory": memory},
		"product": {"compression": oneOf("x4", "x8", "x16", "x32", "x64"), "always_ram": flag, "memory": memory},
		"turbo":   {"bits": oneOf("bits1", "bits1_5", "bits2", "bits4"), "always_ram": flag, "memory": memory},
		"binary": {
			"encoding":       oneOf("one_bit", "two_bits", "one_and_half_bits"),
			"query_encoding": oneOf("default", "binary", "scalar4bits", "scalar8bits"),
			"always_ram":     flag, "memory": memory,
		},
	}
)

func threads(value any) any {
	if value == "auto" {
		return removal{}
	}
	return count(value)
}

// quantization is replaced whole.
func quantization(value any) any {
	if value == "Disabled" {
		return removal{}
	}
	given, _ := value.(object)
	for _, kind := range []string{"scalar", "product", "binary", "turbo"} {
		params, ok := given[kind].(object)
		kept := object(quantizers[kind].of(params))
		if kind == "scalar" {
			kept["type"] = "int8"
		}
		if ok && (kind != "product" || kept["compression"] != nil) {
			return object{kind: kept}
		}
	}
	return nil
}
