package segivf

import (
	"cmp"
	"context"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/writer"
)

// SetTenant names the field whose value says whose a document is, by a path as in filters; "" names none.
// A search whose filter needs one string or whole number there then costs what that tenant's size does,
// once merges have rewritten the segments in the background. Compact waits for that.
// The change is durable with the next Commit, and Rollback undoes it.
func (ix *Index) SetTenant(ctx context.Context, path string) error {
	return ix.alter(ctx, func(schema *segment.Schema) error {
		schema.Tenant = path
		return schema.CheckPaths()
	})
}

// SetExpiry names the field that says when a document expires, by a path as in filters; "" names none. Its value
// is a time or a number of Unix seconds, and the earliest counts if there are several. From that moment the
// document is as if deleted, for good, but in snapshots that were taken before. Others never expire.
// The change is visible at once, and refreshes if there was such a field. It is durable with the next Commit,
// and Rollback undoes it.
func (ix *Index) SetExpiry(ctx context.Context, path string) error {
	if ix.Expiry() != "" { // buffered rows that have expired must stay gone too
		if err := ix.change(ctx, (*writer.Writer).Refresh); err != nil {
			return err
		}
	}
	return ix.alter(ctx, func(schema *segment.Schema) error {
		schema.Expiry = path
		return schema.CheckPaths()
	})
}

// Tenant returns the path that SetTenant was given, or "".
func (v view) Tenant() string { return v.roles().Tenant }

// Expiry returns the path that SetExpiry was given, or "".
func (v view) Expiry() string { return v.roles().Expiry }

func (v view) roles() (roles segment.Roles) {
	_ = v.inspect(func(r reader.Reader) error {
		roles = r.Roles
		return nil
	})
	return roles
}

// roles returns the stored ones, with those of the options in their place.
func (o *Options) roles(stored segment.Roles) segment.Roles {
	return segment.Roles{Tenant: cmp.Or(o.Tenant, stored.Tenant), Expiry: cmp.Or(o.Expiry, stored.Expiry)}
}

// takeRoles commits the tenant and the expiry of the options, in an index that has just opened with others.
func (ix *Index) takeRoles(o *Options) error {
	ctx, stored := context.Background(), ix.current.Peek().Roles
	wanted := o.roles(stored)
	if wanted == stored {
		return nil
	}
	if o.ReadOnly {
		return errs.Invalid("%s has %+v, and the options ask for %+v", ix.dir.Path(""), stored, wanted)
	}
	err := ix.alter(ctx, func(schema *segment.Schema) error {
		schema.Roles = wanted
		return nil
	})
	if err != nil {
		return err
	}
	return ix.Commit(ctx)
}
