package segivf

import (
	"context"
	"encoding/json"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

const maxSettings = 1 << 20

// SetSettings stores up to 1 MiB of JSON for the server: the payload indexes, the metadata and the rest that its
// clients set. It is apart from the checkpoint, which stays the writing program's. The change is durable with the
// next Commit, and Rollback undoes it.
func (ix *Index) SetSettings(ctx context.Context, settings string) error {
	if len(settings) > maxSettings || settings != "" && !json.Valid([]byte(settings)) {
		return errs.Invalid("settings must be JSON of at most %d bytes", maxSettings)
	}
	return ix.alter(ctx, func(schema *segment.Schema) error {
		schema.Settings = settings
		return nil
	})
}

// Settings returns what SetSettings was given, or "".
func (v view) Settings() (settings string) {
	_ = v.inspect(func(r reader.Reader) error {
		settings = r.Settings
		return nil
	})
	return settings
}
