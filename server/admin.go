package server

import (
	"github.com/segivf/segivf/server/internal/qdrant"
)

func (c *call) collection() (*collection, error) {
	name := c.request.PathValue("name")
	if col := c.server.collections.find(name); col != nil {
		return col, nil
	}
	return nil, noCollection(name)
}

func listCollections(c *call) (any, error) {
	names := []object{}
	for _, col := range c.server.collections.all() {
		names = append(names, object{"name": col.name})
	}
	return object{"collections": names}, nil
}

func collectionExists(c *call) (any, error) {
	_, err := c.collection()
	return object{"exists": err == nil}, nil
}

func createCollection(c *call, r *qdrant.CreateCollection) (any, error) {
	name := c.request.PathValue("name")
	if err := checkName(name); err != nil {
		return nil, err
	}
	columns, err := r.Columns()
	if err != nil {
		return nil, err
	}
	return true, c.server.collections.create(c.ctx, settings{Name: name, Metadata: r.Metadata}, columns)
}

func deleteCollection(c *call) (any, error) {
	return c.server.collections.remove(c.request.PathValue("name"))
}

func updateCollection(c *call, r *qdrant.UpdateCollection) (any, error) {
	col, err := c.collection()
	if err != nil || len(r.Metadata) == 0 {
		return true, err
	}
	return true, col.changeSettings(c.ctx, func(s *settings) { r.Metadata.Merge(s.Metadata) })
}

func createIndex(c *call, r *qdrant.CreateIndex) (any, error) {
	field, err := r.Check()
	if err != nil {
		return nil, err
	}
	return c.changeSchema(func(s *settings) { s.Schema[r.Field.String()] = field })
}

func deleteIndex(c *call) (any, error) {
	path, err := qdrant.ParsePath(c.request.PathValue("field"))
	if err != nil {
		return nil, err
	}
	return c.changeSchema(func(s *settings) { delete(s.Schema, path.String()) })
}

func (c *call) changeSchema(change func(*settings)) (any, error) {
	col, err := c.collection()
	if err != nil {
		return nil, err
	}
	return c.updateResult(col), col.changeSettings(c.ctx, change)
}

// indexedFields is the payload_schema of one generation. It is kept because it costs a count
// for each field, and LangChain asks for a collection's info before many of its searches.
type indexedFields struct {
	generation uint64
	schema     object
}

func collectionInfo(c *call) (any, error) {
	col, err := c.collection()
	if err != nil {
		return nil, err
	}
	stats := col.index.Stats()
	s, err := col.settings()
	if err != nil {
		return nil, err
	}
	indexed := col.indexed.Load()
	if indexed == nil || indexed.generation != stats.Generation {
		indexed = &indexedFields{stats.Generation, object{}}
		for key, field := range s.Schema {
			points, err := c.count(col, qdrant.Having(key))
			if err != nil {
				return nil, err
			}
			indexed.schema[key] = object{"data_type": field.Type, "points": points}
		}
		col.indexed.Store(indexed)
	}
	vectors := 0
	for _, column := range stats.Columns {
		vectors += column.Vectors
	}
	return object{
		"status":                "green",
		"optimizer_status":      "ok",
		"points_count":          stats.Rows,
		"indexed_vectors_count": vectors,
		"segments_count":        len(stats.Segments),
		"config":                qdrant.Config(col.columns, s.Metadata),
		"payload_schema":        indexed.schema,
	}, nil
}
