package server

import (
	"github.com/segivf/segivf/server/internal/qdrant"
	"github.com/segivf/segivf/server/internal/service"
)

func listAllAliases(c *call) (any, error) { return aliasesResult(c.AllAliases()) }
func listAliases(c *call) (any, error)    { return aliasesResult(c.Aliases()) }

func aliasesResult(aliases []service.Alias, err error) (any, error) {
	return object{"aliases": mapped(aliases, func(a service.Alias) any {
		return object{"alias_name": a.Name, "collection_name": a.Collection}
	})}, err
}

func changeAliases(c *call, r *qdrant.ChangeAliases) (any, error) {
	changes, err := r.Changes()
	if err != nil {
		return nil, err
	}
	return true, c.ChangeAliases(changes)
}
