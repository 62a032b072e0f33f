package segivf

import (
	"context"

	"github.com/segivf/segivf/fields/fieldindex"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
)

// These bound the time that FilterNotices takes, for a huge filter or for fields whose names are data.
const (
	maxNotices    = 10
	maxCandidates = 20_000
)

// FilterNotices returns a sentence for each field, up to 10, that f reads and no document has. It names the nearest
// field that exists, and is meant for a person who may have mistyped. It reads no documents, so a deleted
// one counts until a merge drops it.
func (v view) FilterNotices(ctx context.Context, f Filter) (notices []string, err error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	err = v.read(ctx, func(r reader.Reader) error {
		return r.Guard(func() error {
			missing, err := missingFields(ctx, r, f.f.Fields())
			if err != nil || len(missing) == 0 {
				return err
			}
			var known []filter.Field
			for _, m := range r.Members {
				some, err := fieldindex.Fields(m.Source(ctx, r.Schema), maxCandidates-len(known))
				if err != nil {
					return errs.Corrupt(m.Path(), "%w", err)
				}
				known = append(known, some...)
			}
			for _, field := range missing {
				notices = append(notices, field.MissingNotice(known))
			}
			return nil
		})
	})
	return notices, err
}

func missingFields(ctx context.Context, r reader.Reader, wanted []filter.Field) ([]filter.Field, error) {
	var missing []filter.Field
next:
	for _, field := range wanted {
		if len(missing) == maxNotices || ctx.Err() != nil {
			break
		}
		for _, m := range r.Members {
			found, err := fieldindex.Has(m.Source(ctx, r.Schema), field)
			if err != nil {
				return nil, errs.Corrupt(m.Path(), "%w", err)
			}
			if found {
				continue next
			}
		}
		missing = append(missing, field)
	}
	return missing, ctx.Err()
}
