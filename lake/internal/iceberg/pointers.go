package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/segivf/segivf/internal/retry"
	"github.com/segivf/segivf/lake/internal/table"
)

const propertyPrefix = "segivf.index."

func property(p table.Pointer) string { return propertyPrefix + p.Index + "." + p.Snapshot }

// pointers leaves out properties that aren't well formed, so that a search
// scans and the next build writes them again.
func pointers(loaded *state) map[string]table.Pointer {
	found := map[string]table.Pointer{}
	for key, text := range loaded.Properties {
		var p table.Pointer
		if strings.HasPrefix(key, propertyPrefix) && json.Unmarshal([]byte(text), &p) == nil && property(p) == key {
			found[key] = p
		}
	}
	return found
}

// Pointers implements table.Table.
func (t *Table) Pointers(ctx context.Context) ([]table.Pointer, error) {
	loaded, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	var list []table.Pointer
	for _, p := range pointers(loaded) {
		list = append(list, p)
	}
	return list, nil
}

// Publish implements table.Table. A REST catalog has no requirement on
// properties, so two builders that commit in the same instant may both succeed.
// The later pointer then stands, and either is right.
func (t *Table) Publish(ctx context.Context, p table.Pointer, replaces string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return t.change(ctx, func(loaded *state) error {
		if there := pointers(loaded)[property(p)].Generation; there != replaces && there != p.Generation {
			return table.ErrConflict
		}
		return t.commit(ctx, loaded, map[string]string{property(p): string(text)}, nil)
	})
}

// Retract implements table.Table.
func (t *Table) Retract(ctx context.Context, list []table.Pointer) error {
	return t.change(ctx, func(loaded *state) error {
		var keys []string
		there := pointers(loaded)
		for _, p := range list {
			if there[property(p)].Generation == p.Generation {
				keys = append(keys, property(p))
			}
		}
		if keys == nil {
			return nil
		}
		return t.commit(ctx, loaded, nil, keys)
	})
}

// change commits on the table's present state, and tries again when another writer gets in first.
func (t *Table) change(ctx context.Context, commit func(*state) error) error {
	err := retry.While(ctx, errOvertaken, func() error {
		loaded, err := t.load(ctx)
		if err != nil {
			return err
		}
		return commit(loaded)
	})
	if err != nil {
		return fmt.Errorf("commit to table %s: %w", t.info.Name, err)
	}
	return nil
}
