package rpc

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A rule says what a field of a message is in JSON: the member of that name, or else one of these.
type rule = string

const (
	bare    rule = "(bare)"    // its value stands for the whole message
	inline  rule = "(inline)"  // its members are those of the message
	byHand  rule = "(by hand)" // forms.go writes it
	inPath  rule = "(path)"    // it fills the route's next wildcard
	inQuery rule = "(query)"   // it is a parameter of the URL
	unused  rule = "(unused)"  // it only tunes a cluster
	sharded rule = "(sharded)" // it is refused
)

// rules has the fields that are not simply members of the same name. Of Message.field, Message.* and *.field, the
// first that is here holds. Requests and responses share them.
var rules = map[string]rule{
	"*.collection_name":    inPath, // and so has no effect within a batch, as in Qdrant
	"*.snapshot_name":      inPath,
	"*.wait":               inQuery,
	"*.timeout":            inQuery,
	"*.read_consistency":   inQuery,
	"*.ordering":           unused,
	"*.shard_key_selector": sharded,

	// Values
	"PointId.*":             bare,
	"Vector.*":              byHand,
	"VectorInput.*":         bare,
	"Vectors.*":             bare,
	"NamedVectors.*":        bare,
	"MultiDenseVector.*":    bare,
	"SparseIndices.*":       bare,
	"VectorsSelector.*":     bare,
	"WithVectorsSelector.*": bare,

	"*.with_vectors":             "with_vector",
	"WithLookup.with_vectors":    "with_vectors",
	"WithPayloadSelector.enable": bare,
	"PayloadIncludeSelector.*":   bare,
	"PayloadExcludeSelector.*":   bare,

	// Filters
	"Condition.field":               bare,
	"Condition.filter":              bare,
	"Condition.has_id":              bare,
	"Condition.has_vector":          bare,
	"FieldCondition.datetime_range": "range",
	"Match.keyword":                 "value",
	"Match.integer":                 "value",
	"Match.boolean":                 "value",
	"Match.keywords":                "any",
	"Match.integers":                "any",
	"Match.except_keywords":         "except",
	"Match.except_integers":         "except",
	"RepeatedStrings.*":             bare,
	"RepeatedIntegers.*":            bare,

	// Updates
	"PointStruct.vectors":        "vector",
	"PointVectors.vectors":       "vector",
	"DeletePointVectors.vectors": "vector",
	"DeleteVectors.vectors":      "vector",
	"*.points_selector":          inline,
	"DeletePoints.points":        inline,
	"ClearPayloadPoints.points":  inline,
	"ClearPayload.points":        inline,
	"PointsIdsList.*":            bare,
	"*.delete_points":            "delete",
	"*.delete_deprecated":        "delete",
	"*.clear_payload_deprecated": "clear_payload",

	// Queries
	"Query.formula":                  inline,
	"Query.nearest_with_mmr":         inline,
	"ContextInput.*":                 bare,
	"StartFrom.*":                    bare,
	"Formula.expression":             "formula",
	"Expression.constant":            bare,
	"Expression.variable":            bare,
	"Expression.condition":           bare,
	"MultExpression.*":               bare,
	"SumExpression.*":                bare,
	"LookupLocation.collection_name": "collection",
	"LookupLocation.vector_name":     "vector",
	"*.query_points":                 "searches",

	// The older searches
	"*.search_points":               "searches",
	"*.recommend_points":            "searches",
	"*.discover_points":             "searches",
	"*.sparse_indices":              byHand,
	"*.positive_vectors":            byHand,
	"*.negative_vectors":            byHand,
	"SearchPoints.vector":           byHand,
	"SearchPoints.vector_name":      "using",
	"SearchPointGroups.vector":      byHand,
	"SearchPointGroups.vector_name": "using",
	"RecommendPoints.positive":      byHand,
	"RecommendPoints.negative":      byHand,
	"RecommendPoints.strategy":      byHand,
	"RecommendPointGroups.positive": byHand,
	"RecommendPointGroups.negative": byHand,
	"RecommendPointGroups.strategy": byHand,
	"DiscoverPoints.target":         byHand,
	"DiscoverPoints.context":        byHand,
	"TargetVector.*":                bare,
	"VectorExample.*":               bare,

	// Collections
	"*.vectors_config":                      "vectors",
	"*.sparse_vectors_config":               "sparse_vectors",
	"*.turboquant":                          "turbo",
	"*.deprecated_max_optimization_threads": unused,
	"VectorsConfig.*":                       bare,
	"VectorsConfigDiff.*":                   bare,
	"VectorParamsMap.*":                     bare,
	"VectorParamsDiffMap.*":                 bare,
	"SparseVectorConfig.*":                  bare,
	"MaxOptimizationThreads.*":              bare,
	"BinaryQuantizationQueryEncoding.*":     bare,
	"QuantizationConfigDiff.disabled":       bare,
	"StrictModeSparseConfig.*":              bare,
	"StrictModeMultivectorConfig.*":         bare,
	"CreateAlias.collection_name":           "collection_name",
	"AliasDescription.collection_name":      "collection_name",

	"CreateVectorNameRequest.vector_name":   inPath,
	"CreateVectorNameRequest.dense_config":  "dense",
	"CreateVectorNameRequest.sparse_config": "sparse",
	"DeleteVectorNameRequest.vector_name":   inPath,
	"DeleteFieldIndexCollection.field_name": inPath,
	"*.field_type":                          byHand,
	"*.field_index_params":                  "field_schema",
	"PayloadIndexParams.*":                  inline,
	"StemmingAlgorithm.*":                   inline,

	// Responses, of which each stands for the result of the REST route
	"*.result":                 bare,
	"*.snapshot_description":   bare,
	"*.snapshot_descriptions":  bare,
	"QueryResponse.result":     "points",
	"SearchResponse.result":    "points",
	"RecommendResponse.result": "points",
	"DiscoverResponse.result":  "points",
	"ScrollResponse.result":    "points",
	"BatchResult.result":       "points",
	"GroupId.*":                bare,
	"FacetValue.*":             bare,
}

// absentIfEmpty names the lists and maps that JSON would rather not have than have empty. A message can't tell the
// two apart. All others are always written, so that no empty list of ids is taken for no condition.
var absentIfEmpty = []protoreflect.Name{
	"must", "should", "must_not", "interiors", "prefetch", "weights", "options", "metadata", "languages", "custom",
}

// layout is a kind of message, with its rules worked out.
type layout struct {
	protoreflect.MessageDescriptor
	fields []field
	oneof  protoreflect.OneofDescriptor // no message has two
}

type field struct {
	protoreflect.FieldDescriptor
	rule     rule
	choice   bool    // it is one of the oneof
	optional bool    // it is left out unless the message has it
	message  *layout // of its values, if they are messages
}

type layouts map[protoreflect.FullName]*layout

func (known layouts) of(d protoreflect.MessageDescriptor) *layout {
	if d == nil {
		return nil
	}
	if l, ok := known[d.FullName()]; ok {
		return l
	}
	l := &layout{MessageDescriptor: d}
	known[d.FullName()] = l
	for i := range d.Fields().Len() {
		f := field{FieldDescriptor: d.Fields().Get(i)}
		message, name := string(d.Name()), string(f.Name())
		f.rule = cmp.Or(rules[message+"."+name], rules[message+".*"], rules["*."+name], name)
		f.optional = f.HasPresence() || slices.Contains(absentIfEmpty, f.Name())
		f.message = known.of(f.element().Message())
		if oneof := f.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			l.oneof, f.choice = oneof, true
		}
		l.fields = append(l.fields, f)
	}
	return l
}

func (f *field) holds(message protoreflect.Name) bool {
	return f.message != nil && f.message.Name() == message
}

// element describes each of the field's values.
func (f *field) element() protoreflect.FieldDescriptor {
	if f.IsMap() {
		return f.MapValue()
	}
	return f.FieldDescriptor
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// spell returns a value of an enum as JSON has it, or "" for one that stands for none.
func spell(v protoreflect.EnumValueDescriptor) string {
	enum, name := v.Parent().Name(), string(v.Name())
	switch {
	case strings.Contains(name, "Unknown"), enum == "Datatype" && name == "Default":
		return ""
	case enum == "Distance", enum == "ReplicaState":
		return name
	}
	return strings.ToLower(wordStart.ReplaceAllString(strings.TrimPrefix(name, "FieldType"), "${1}_$2"))
}
