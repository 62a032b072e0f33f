package qdrant

import "github.com/segivf/segivf/server/internal/service"

const defaultLimit = 10

type unsharded struct {
	ShardKey refused `json:"shard_key"`
}

// Retrieve asks for points by id.
type Retrieve struct {
	IDs []service.ID `json:"ids"`
	view
	unsharded
}

// Count asks how many points match. The answer is always exact.
type Count struct {
	Filter *Filter `json:"filter"`
	Exact  *bool   `json:"exact"`
	unsharded
}

// Scroll asks for a page of points, in the order of their ids or of a field.
type Scroll struct {
	Filter  *Filter     `json:"filter"`
	Offset  *service.ID `json:"offset"`
	Limit   *int        `json:"limit"`
	OrderBy *OrderBy    `json:"order_by"`
	view
	unsharded
}

// Page returns the least id of the page and its size.
func (s *Scroll) Page() (from service.ID, limit int) {
	return or(s.Offset, ""), or(s.Limit, defaultLimit)
}
