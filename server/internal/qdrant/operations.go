package qdrant

import "github.com/segivf/segivf/server/internal/service"

// ChangeAliases makes, moves, renames and deletes aliases.
type ChangeAliases struct {
	Actions []aliasAction `json:"actions"`
}

type aliasAction struct {
	Create *struct {
		Alias      string `json:"alias_name"`
		Collection string `json:"collection_name"`
	} `json:"create_alias"`
	Delete *struct {
		Alias string `json:"alias_name"`
	} `json:"delete_alias"`
	Rename *struct {
		Old string `json:"old_alias_name"`
		New string `json:"new_alias_name"`
	} `json:"rename_alias"`
}

// Changes translates the actions.
func (r *ChangeAliases) Changes() ([]service.AliasChange, error) {
	changes := make([]service.AliasChange, len(r.Actions))
	for i, a := range r.Actions {
		switch {
		case countTrue(a.Create != nil, a.Delete != nil, a.Rename != nil) != 1: // the service refuses it
		case a.Create != nil:
			changes[i] = service.AliasChange{
				Action: service.CreateAlias, Alias: a.Create.Alias, Collection: a.Create.Collection,
			}
		case a.Delete != nil:
			changes[i] = service.AliasChange{Action: service.DeleteAlias, Alias: a.Delete.Alias}
		default:
			changes[i] = service.AliasChange{Action: service.RenameAlias, Alias: a.Rename.Old, NewName: a.Rename.New}
		}
	}
	return changes, needs("actions", r.Actions != nil)
}

// Recover restores a snapshot from a location.
type Recover struct {
	Location string `json:"location"`
	Priority string `json:"priority"`
	Checksum string `json:"checksum"`
	Key      string `json:"api_key"`
}
