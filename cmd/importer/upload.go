package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/vecfile"
)

// Collection is one on a running server, to which the rows of files are sent.
type Collection struct {
	*Server
	path   string
	limits limits // once Dense has read them
}

// RemoteCollection returns the collection at a URL, which need not exist. key may be empty.
func RemoteCollection(address, key string) (*Collection, error) {
	server, err := Remote(address, key)
	if err != nil {
		return nil, err
	}
	const collections = "/collections/"
	at := strings.LastIndex(server.base, collections)
	if at < 0 || strings.Contains(server.base[at+len(collections):], "/") || strings.Contains(address, "#") {
		return nil, errors.New("a collection's URL is like http://localhost:6333/collections/NAME")
	}
	name, err := url.PathUnescape(server.base[at+len(collections):])
	server.base, server.name = server.base[:at], server.base[:at]
	return &Collection{Server: server, path: collections + url.PathEscape(name)}, err
}

var (
	distances = map[segivf.Metric]string{
		segivf.Cosine: "Cosine", segivf.Dot: "Dot", segivf.L2: "Euclid", segivf.L1: "Manhattan",
	}
	datatypes = map[segivf.Precision]string{
		segivf.Float32: "float32", segivf.Float16: "float16", segivf.Uint8: "uint8", segivf.Int6: "turbo4",
	}
)

type vectorParams struct {
	Size         int            `json:"size"`
	Distance     string         `json:"distance"`
	Datatype     string         `json:"datatype,omitzero"`
	Quantization jsontext.Value `json:"quantization_config,omitzero"`
	Multivector  jsontext.Value `json:"multivector_config,omitzero"`
}

// Columns returns the kind, the dimension and the metric of each vector, or nil if there is no such collection.
func (c *Collection) Columns(ctx context.Context) (map[string]segivf.Column, error) {
	var described info
	err := c.call(ctx, http.MethodGet, c.path, nil, &described)
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c.limits = described.limits()
	var named map[string]vectorParams
	if vectors := described.Config.Params["vectors"]; given(vectors) && json.Unmarshal(vectors, &named) != nil {
		var unnamed vectorParams
		err = json.Unmarshal(vectors, &unnamed)
		named = map[string]vectorParams{"": unnamed}
	}
	columns := map[string]segivf.Column{}
	for name, v := range named {
		column := segivf.Column{Dim: v.Size}
		for metric, distance := range distances {
			if v.Distance == distance {
				column.Metric = metric
			}
		}
		if given(v.Multivector) {
			column.Kind = segivf.MultivectorColumn
		}
		columns[name] = column
	}
	var sparse object
	if vectors := described.Config.Params["sparse_vectors"]; given(vectors) && err == nil {
		err = json.Unmarshal(vectors, &sparse)
	}
	for name := range sparse {
		columns[name] = segivf.Column{Kind: segivf.SparseColumn}
	}
	return columns, err
}

// Create makes the collection, with one dense vector whose metric and precision are set.
func (c *Collection) Create(ctx context.Context, name string, column segivf.Column) error {
	v := vectorParams{Size: column.Dim, Distance: distances[column.Metric], Datatype: datatypes[column.Precision]}
	if column.Precision == segivf.Int8 {
		v.Quantization = jsontext.Value(`{"scalar":{"type":"int8"}}`)
	}
	return c.call(ctx, http.MethodPut, c.path, map[string]any{"vectors": map[string]any{name: v}}, nil)
}

// NextNumber returns the number after the largest that is a point's id, or 0. It reads every id.
func (c *Collection) NextNumber(ctx context.Context) (next uint64, err error) {
	const pageSize = 10_000
	for request := (map[string]any{"limit": within(pageSize, c.limits.Page), "with_payload": false}); ; {
		var p page
		if err := c.call(ctx, http.MethodPost, c.path+"/points/scroll", request, &p); err != nil {
			return 0, err
		}
		for _, point := range p.Points {
			if n, err := strconv.ParseUint(string(point.ID), 10, 63); err == nil {
				next = max(next, n+1)
			}
		}
		if !given(p.Next) {
			return next, nil
		}
		request["offset"] = p.Next
	}
}

// exactFloats keeps 1.0 apart from 1, as a payload does.
var exactFloats = json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, f float64) error {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return e.WriteValue(jsontext.Value(text))
}))

// Upsert writes rows, whose vectors are those of one name. others has each one's sparse vectors and multivectors.
func (c *Collection) Upsert(ctx context.Context, vector string, rows []vecfile.Row, others []segivf.Doc) error {
	points := make([]point, len(rows))
	for i, row := range rows {
		var err error
		points[i], err = pointOf(vector, row, others[i])
		if err != nil {
			return fmt.Errorf("%v: %w", row.Place, err)
		}
	}
	return c.write(ctx, points)
}

func pointOf(vector string, row vecfile.Row, others segivf.Doc) (p point, err error) {
	id, _ := pointid.Unpad(row.ID)
	id, payload := pointid.Normalise(id), row.Fields
	if pointid.NeedsAlias(id, false) {
		payload = map[string]any{}
		maps.Copy(payload, row.Fields)
		id, payload[pointid.Field] = pointid.Alias(row.ID), row.ID
	}
	if strings.Contains(id, "-") {
		id = strconv.Quote(id)
	}
	vectors := map[string]any{}
	for name, v := range others.Sparse {
		vectors[name] = map[string]any{"indices": v.Indices, "values": v.Values}
	}
	for name, v := range others.Multivectors {
		vectors[name] = v
	}
	if len(row.Vector) > 0 {
		vectors[vector] = row.Vector
	}
	p.ID = jsontext.Value(id)
	p.Vector, err = json.Marshal(vectors)
	if err == nil {
		p.Payload, err = json.Marshal(payload, exactFloats)
	}
	return p, err
}
