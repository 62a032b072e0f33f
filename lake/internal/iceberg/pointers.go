package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/segivf/segivf/lake/internal/table"
)

const (
	propertyPrefix = "segivf.index."
	commitTries    = 10
)

func property(p table.Pointer) string { return propertyPrefix + p.Index + "." + p.Snapshot }

// pointers leaves out properties that aren't well formed, so that a search
// scans and the next build writes them again.
func pointers(loaded *icetable.Table) map[string]table.Pointer {
	found := map[string]table.Pointer{}
	for key, text := range loaded.Properties() {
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

// Publish implements table.Table. A catalog has no requirement on properties,
// so two builders that commit in the same instant may both succeed. The later
// pointer then stands, and either is right.
func (t *Table) Publish(ctx context.Context, p table.Pointer, replaces string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return t.commit(ctx, func(loaded *icetable.Table) (icetable.Update, error) {
		if there := pointers(loaded)[property(p)].Generation; there != replaces && there != p.Generation {
			return nil, table.ErrConflict
		}
		return icetable.NewSetPropertiesUpdate(iceberg.Properties{property(p): string(text)}), nil
	})
}

// Retract implements table.Table.
func (t *Table) Retract(ctx context.Context, list []table.Pointer) error {
	return t.commit(ctx, func(loaded *icetable.Table) (icetable.Update, error) {
		var keys []string
		there := pointers(loaded)
		for _, p := range list {
			if there[property(p)].Generation == p.Generation {
				keys = append(keys, property(p))
			}
		}
		if keys == nil {
			return nil, nil
		}
		return icetable.NewRemovePropertiesUpdate(keys), nil
	})
}

// commit applies an update that adds no snapshot, and tries again when another writer gets in first.
func (t *Table) commit(ctx context.Context, update func(*icetable.Table) (icetable.Update, error)) error {
	for try := 1; ; try++ {
		loaded, err := t.load(ctx)
		if err != nil {
			return err
		}
		u, err := update(loaded)
		if u == nil {
			return err
		}
		same := icetable.AssertTableUUID(loaded.Metadata().TableUUID())
		_, _, err = t.catalog.CommitTable(ctx, loaded.Identifier(), []icetable.Requirement{same}, []icetable.Update{u})
		if err == nil {
			return nil
		}
		if !errors.Is(err, icetable.ErrCommitFailed) || try == commitTries {
			return fmt.Errorf("commit to table %s: %w", t.info.Name, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(10 * time.Millisecond << try)):
		}
	}
}
