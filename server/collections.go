package server

import (
	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

func listCollections(c *call) (any, error) {
	names, err := c.Names()
	return object{"collections": mapped(names, func(name string) any { return object{"name": name} })}, err
}

func collectionExists(c *call) (any, error) {
	exists, err := c.Exists()
	return object{"exists": exists}, err
}

func collectionInfo(c *call) (any, error) {
	info, err := c.Info()
	if err != nil {
		return nil, err
	}
	return qdrant.Info(info), nil
}

func createCollection(c *call, r *qdrant.CreateCollection) (any, error) {
	columns, config, err := r.Translate()
	if err != nil {
		return nil, err
	}
	return true, c.Create(columns, config)
}

func updateCollection(c *call, r *qdrant.UpdateCollection) (any, error) {
	config, err := r.Config()
	if err != nil {
		return nil, err
	}
	return true, c.Configure(config)
}

func createVector(c *call, r *qdrant.CreateVector) (any, error) {
	name := c.request.PathValue("vector")
	column, tuning, err := r.Translate(name)
	if err != nil {
		return nil, err
	}
	operation, err := c.AddVector(name, column, tuning)
	return c.updateResult(operation), err
}

func deleteVector(c *call) (any, error) {
	operation, err := c.DeleteVector(c.request.PathValue("vector"))
	return c.updateResult(operation), err
}

func deleteCollection(c *call) (any, error) { return c.Delete() }

func createIndex(c *call, r *qdrant.CreateIndex) (any, error) {
	operation, err := c.CreateIndex(r.Field, r.Schema.FieldIndex)
	return c.updateResult(operation), err
}

func deleteIndex(c *call) (any, error) {
	field, err := service.ParsePath(c.request.PathValue("field"))
	if err != nil {
		return nil, err
	}
	operation, err := c.DeleteIndex(field)
	return c.updateResult(operation), err
}
