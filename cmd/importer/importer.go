// Package importer copies collections from one server to another, through Qdrant's REST API alone.
//
// It keeps no state of its own. A copy's metadata says where it is from and how far it has got, so the same import
// can be run again from any machine.
package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Import describes the work. Every field must be set but Collections and KeepQuantization.
type Import struct {
	From, To *Server
	// Collections are those to copy. None means all.
	Collections []string
	// Batch is the most points to ask for at once.
	Batch int
	// KeepQuantization copies that setting, with which segivf keeps no exact vectors.
	KeepQuantization bool
	// Progress is told how many of a collection's points have been copied, and Note anything else of interest.
	Progress func(collection string, points, total int)
	Note     func(format string, args ...any)
}

// object is JSON whose values are passed on as they came.
type object = map[string]jsontext.Value

// info is what an import needs of a collection's description.
type info struct {
	Points int `json:"points_count"`
	Config struct {
		Params       object         `json:"params"`
		HNSW         jsontext.Value `json:"hnsw_config"`
		Optimizers   jsontext.Value `json:"optimizer_config"`
		WAL          jsontext.Value `json:"wal_config"`
		Quantization jsontext.Value `json:"quantization_config"`
		Strict       jsontext.Value `json:"strict_mode_config"`
		Metadata     object         `json:"metadata"`
		Recall       float64        `json:"recall"` // a segivf's
	} `json:"config"`
	Indexes map[string]struct {
		Type   jsontext.Value `json:"data_type"`
		Params jsontext.Value `json:"params"`
	} `json:"payload_schema"`
}

// markKey is the member of a copy's metadata that has its mark.
const markKey = "segivf_import"

// mark says how far a copy has got.
type mark struct {
	From string `json:"from"`
	// Next is the first id that may be missing, and Points is how many came before it.
	Next   jsontext.Value `json:"next,omitzero"`
	Points int            `json:"points"`
	Done   bool           `json:"done"`
}

// copying is the import of one collection.
type copying struct {
	*Import
	name, path string
	source     info
	mark       mark
	begun      bool
}

// Run copies the collections and their aliases. It changes no collection that it did not make, and looks at them
// all before it copies any.
func (im *Import) Run(ctx context.Context) error {
	names, err := im.names(ctx)
	if err != nil {
		return err
	}
	var all []*copying
	for _, name := range names {
		c := &copying{Import: im, name: name, path: "/collections/" + url.PathEscape(name)}
		if err := c.survey(ctx); err != nil {
			return err
		}
		all = append(all, c)
	}
	for _, c := range all {
		if err := c.run(ctx); err != nil {
			return err
		}
	}
	return im.copyAliases(ctx, names)
}

func (im *Import) names(ctx context.Context) ([]string, error) {
	if len(im.Collections) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(im.Collections))), nil
	}
	var listed struct {
		Collections []struct {
			Name string `json:"name"`
		} `json:"collections"`
	}
	if err := im.From.call(ctx, http.MethodGet, "/collections", nil, &listed); err != nil {
		return nil, err
	}
	var names []string
	for _, collection := range listed.Collections {
		names = append(names, collection.Name)
	}
	if names == nil {
		im.Note("%s has no collections", im.From.name)
	}
	slices.Sort(names)
	return names, nil
}

// survey reads what both servers have of the collection.
func (c *copying) survey(ctx context.Context) error {
	if err := c.From.call(ctx, http.MethodGet, c.path, nil, &c.source); err != nil {
		return err
	}
	var copied info
	switch err := c.To.call(ctx, http.MethodGet, c.path, nil, &copied); {
	case hasStatus(err, http.StatusNotFound):
		c.mark.From = c.From.name
		return nil
	case err != nil:
		return err
	}
	c.begun = true
	const way = "delete it there, or name the other collections"
	if json.Unmarshal(copied.Config.Metadata[markKey], &c.mark) != nil {
		return fmt.Errorf("%s already has a collection named %q: %s", c.To.name, c.name, way)
	}
	if c.mark.From != c.From.name {
		return fmt.Errorf("%s already has a collection named %q, from %s: %s", c.To.name, c.name, c.mark.From, way)
	}
	return nil
}

func (c *copying) run(ctx context.Context) error {
	switch {
	case c.mark.Done:
		c.Note("%s: already imported", c.name)
		return nil
	case c.begun:
		c.Note("%s: resuming after %d points", c.name, c.mark.Points)
	default:
		if err := c.create(ctx); err != nil {
			return err
		}
	}
	for _, field := range slices.Sorted(maps.Keys(c.source.Indexes)) {
		schema := c.source.Indexes[field].Params
		if !given(schema) {
			schema = c.source.Indexes[field].Type
		}
		index := map[string]any{"field_name": field, "field_schema": schema}
		switch err := c.To.call(ctx, http.MethodPut, c.path+"/index?wait=true", index, nil); {
		case isInvalid(err):
			c.Note("%s: left out the index of %q: %v", c.name, field, err)
		case err != nil:
			return fmt.Errorf("the index of %q: %w", field, err)
		}
	}
	if err := c.copyPoints(ctx); err != nil {
		return err
	}
	return c.finish(ctx)
}

func given(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

// defaultRecall is the target of a segivf collection that sets none.
const defaultRecall = 0.95

// create makes the collection. It leaves out what describes a cluster, and strict mode, which could refuse the points.
func (c *copying) create(ctx context.Context) error {
	config := c.source.Config
	metadata := map[string]any{}
	for key, value := range config.Metadata {
		metadata[key] = value
	}
	metadata[markKey] = c.mark
	settings := object{
		"vectors": config.Params["vectors"], "sparse_vectors": config.Params["sparse_vectors"],
		"on_disk_payload": config.Params["on_disk_payload"], "quantization_config": config.Quantization,
		"hnsw_config": config.HNSW, "optimizers_config": config.Optimizers, "wal_config": config.WAL,
	}
	request := map[string]any{"metadata": metadata}
	for name, value := range settings {
		if given(value) {
			var decoded any
			if err := json.Unmarshal(value, &decoded); err != nil {
				return err
			}
			request[name] = decoded
		}
	}
	if config.Recall != 0 && config.Recall != defaultRecall {
		request["recall"] = config.Recall
	}
	if !c.KeepQuantization && dropQuantization(request) {
		c.Note("%s: left out its quantization, to keep its vectors exact", c.name)
	}
	if string(config.Params["sharding_method"]) == `"custom"` {
		c.Note("%s: left out its shard keys; points with one id under several keys become one point", c.name)
	}
	return c.To.call(ctx, http.MethodPut, c.path, request, nil)
}

// dropQuantization takes that setting from a collection and each of its vectors, and reports whether any had it.
func dropQuantization(request map[string]any) (dropped bool) {
	vectors, _ := request["vectors"].(map[string]any)
	holders := append(slices.Collect(maps.Values(vectors)), request)
	if _, unnamed := vectors["distance"].(string); unnamed {
		holders = []any{vectors, request}
	}
	for _, holder := range holders {
		if settings, ok := holder.(map[string]any); ok {
			dropped = dropped || settings["quantization_config"] != nil
			delete(settings, "quantization_config")
		}
	}
	return dropped
}

// save stores the mark, with any other change to the collection.
func (c *copying) save(ctx context.Context, change map[string]any) error {
	change["metadata"] = map[string]any{markKey: c.mark}
	return c.To.call(ctx, http.MethodPatch, c.path, change, nil)
}

func (c *copying) finish(ctx context.Context) error {
	c.mark.Done = true
	change := map[string]any{}
	if given(c.source.Config.Strict) {
		change["strict_mode_config"] = c.source.Config.Strict
	}
	var source, copied info
	if err := errors.Join(
		c.From.call(ctx, http.MethodGet, c.path, nil, &source), c.To.call(ctx, http.MethodGet, c.path, nil, &copied),
	); err != nil {
		return err
	}
	err := c.save(ctx, change)
	if isInvalid(err) {
		c.Note("%s: left out its strict mode: %v", c.name, err)
		err = c.save(ctx, map[string]any{})
	}
	if err != nil {
		return err
	}
	c.Note("%s: imported %d points", c.name, copied.Points)
	if source.Points != copied.Points {
		c.Note("%s: the source now counts %d; changes made during an import may be missed", c.name, source.Points)
	}
	return nil
}

type alias struct {
	Name       string `json:"alias_name"`
	Collection string `json:"collection_name"`
}

// copyAliases gives the collections their aliases. It moves none that the destination has.
func (im *Import) copyAliases(ctx context.Context, collections []string) error {
	var from, to struct {
		Aliases []alias `json:"aliases"`
	}
	if err := errors.Join(
		im.From.call(ctx, http.MethodGet, "/aliases", nil, &from),
		im.To.call(ctx, http.MethodGet, "/aliases", nil, &to),
	); err != nil {
		return err
	}
	taken := map[string]string{}
	for _, a := range to.Aliases {
		taken[a.Name] = a.Collection
	}
	for _, a := range from.Aliases {
		switch _, imported := slices.BinarySearch(collections, a.Collection); {
		case !imported || taken[a.Name] == a.Collection:
		case taken[a.Name] != "":
			im.Note("left the alias %s with %s; the source has it for %s", a.Name, taken[a.Name], a.Collection)
		default:
			request := map[string]any{"actions": []any{map[string]any{"create_alias": a}}}
			if err := im.To.call(ctx, http.MethodPost, "/collections/aliases", request, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
