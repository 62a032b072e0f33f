package server

import (
	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

// searchOne and searchMany make handlers whose results have the given shape.
func searchOne[T qdrant.Searcher](shape func(service.Result) any) handler {
	return decoded(func(c *call, r *T) (any, error) {
		search, err := (*r).Search()
		if err != nil {
			return nil, err
		}
		search.Explain = c.asks("explain")
		results, err := c.Search(search)
		if err != nil {
			return nil, err
		}
		if search.Explain {
			c.explanation = explanation(results[0])
		}
		return shape(results[0]), nil
	})
}

func searchMany[T qdrant.Searcher](shape func(service.Result) any) handler {
	return decoded(func(c *call, r *qdrant.Batch[T]) (any, error) {
		searches, err := r.Searches()
		if err != nil {
			return nil, err
		}
		explain := c.asks("explain")
		for i := range searches {
			searches[i].Explain = explain
		}
		results, err := c.Search(searches...)
		if explain {
			c.explanation = mapped(results, explanation)
		}
		return mapped(results, shape), err
	})
}

func explanation(r service.Result) any { return r.Explanation }

func hitsResult(r service.Result) any { return qdrant.Records{Points: r.Hits, Scored: true} }

func pointsResult(r service.Result) any { return object{"points": hitsResult(r)} }

func groupsResult(r service.Result) any {
	return object{"groups": mapped(r.Groups, func(g service.Group) any { return qdrant.Group(g) })}
}

// matrix makes a handler whose result has the given shape.
func matrix(shape func(service.Distances) any) handler {
	return decoded(func(c *call, r *qdrant.Matrix) (any, error) {
		distances, err := c.Matrix(r.Matrix())
		if err != nil {
			return nil, err
		}
		return shape(distances), nil
	})
}
