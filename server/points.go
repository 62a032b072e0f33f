package server

import (
	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

func getPoint(c *call) (any, error) {
	id, err := service.NumberID(c.request.PathValue("id"))
	if err != nil { // a URL has no quotes to tell a UUID from a number
		id, err = service.UUID(c.request.PathValue("id"))
	}
	if err != nil {
		return nil, err
	}
	point, err := c.Get(id)
	return qdrant.RecordOf(point), err
}

func retrieve(c *call, r *qdrant.Retrieve) (any, error) {
	if r.IDs == nil {
		return nil, service.Invalid.Errorf("ids is missing")
	}
	points, err := c.Retrieve(r.IDs, r.View(true))
	return qdrant.Records{Points: points}, err
}

func scroll(c *call, r *qdrant.Scroll) (any, error) {
	from, limit := r.Page()
	// Next comes after Points, so it is written once they have set it.
	type page struct {
		Points qdrant.Records `json:"points"`
		Next   *qdrant.ID     `json:"next_page_offset"`
	}
	if r.OrderBy == nil || r.OrderBy.Key == nil {
		points, next, err := c.Scroll(from, limit, r.Filter, r.View(true))
		return page{qdrant.Records{Points: points}, (*qdrant.ID)(next)}, err
	}
	if r.Offset != nil {
		return nil, service.Invalid.Errorf("an offset can't go with order_by: use its start_from")
	}
	points, err := c.ScrollBy(service.Order(*r.OrderBy), limit, r.Filter, r.View(true))
	return page{Points: qdrant.Records{Points: points}}, err
}

func facet(c *call, r *qdrant.Facet) (any, error) {
	type hit struct {
		Value any `json:"value"`
		Count int `json:"count"`
	}
	c.Asked.Exact = r.Exact
	values, err := c.Facet(r.Key, r.Size(), r.Filter)
	return object{"hits": mapped(values, func(v segivf.FacetValue) any { return hit(v) })}, err
}

func count(c *call, r *qdrant.Count) (any, error) {
	c.Asked.Exact = r.Exact == nil || *r.Exact
	n, err := c.Count(r.Filter)
	return object{"count": n}, err
}

func updateOne[T qdrant.Update](c *call, r *T) (any, error) {
	operation, err := (*r).Operation()
	if err != nil {
		return nil, err
	}
	numbers, err := c.Update(operation)
	if err != nil {
		return nil, err
	}
	return c.updateResult(numbers[0]), nil
}

func updateMany(c *call, r *qdrant.Updates) (any, error) {
	operations, err := r.Operations()
	if err != nil {
		return nil, err
	}
	numbers, err := c.Update(operations...)
	return mapped(numbers, c.updateResult), err
}

// updateResult has Qdrant's word for what the client asked for. Either way the change is committed.
func (c *call) updateResult(operation uint64) any {
	status := "acknowledged"
	if c.asks("wait") {
		status = "completed"
	}
	return object{"operation_id": operation, "status": status}
}

func mapped[T any](list []T, shape func(T) any) []any {
	shaped := make([]any, len(list))
	for i, element := range list {
		shaped[i] = shape(element)
	}
	return shaped
}
