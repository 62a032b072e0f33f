package service

import (
	"context"
	"maps"
	"slices"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/segment"
)

// expiryKey is the member of a collection's metadata that names the field by which its points expire. Qdrant has no
// such setting, and metadata is what its clients can send with any content.
const expiryKey = "segivf_expiry"

// roles returns the fields that the settings give a meaning, as the engine takes them. The engine has one tenant
// field, so of several that are marked, the first counts.
func (s *settings) roles() (roles segment.Roles, err error) {
	for _, key := range slices.Sorted(maps.Keys(s.Indexes)) {
		if s.Indexes[key].IsTenant() {
			roles.Tenant = strict + key
			break
		}
	}
	if value := s.Metadata[expiryKey]; value != nil && value != "" {
		key, isText := value.(string)
		if !isText {
			return roles, Invalid.Errorf("metadata.%s must be the key of a payload field, or null", expiryKey)
		}
		path, err := ParsePath(key)
		if err != nil {
			return roles, Invalid.Errorf("metadata.%s: %v", expiryKey, err)
		}
		roles.Expiry = path.Engine()
	}
	return roles, roles.CheckPaths()
}

// endRoles takes from an index the roles that the stored settings gave it, and that it is now to lack. A role that
// its maker gave it stays. This comes before the settings change, so that restoreRoles can undo it after a crash.
func (s *settings) endRoles(ctx context.Context, index *segivf.Index, now segment.Roles) error {
	old, err := s.stored.read()
	if err != nil {
		return err
	}
	before, _ := old.roles() // as in restoreRoles
	if before.Tenant != "" && now.Tenant == "" {
		if err := index.SetTenant(ctx, ""); err != nil {
			return err
		}
	}
	if before.Expiry != "" && now.Expiry == "" {
		return index.SetExpiry(ctx, "")
	}
	return nil
}

// commitRoles gives an index those roles that are set, and commits them with any earlier write.
func commitRoles(ctx context.Context, index *segivf.Index, roles segment.Roles) error {
	if roles.Tenant != "" && roles.Tenant != index.Tenant() {
		if err := index.SetTenant(ctx, roles.Tenant); err != nil {
			return err
		}
	}
	if roles.Expiry != "" && roles.Expiry != index.Expiry() {
		if err := index.SetExpiry(ctx, roles.Expiry); err != nil {
			return err
		}
	}
	return index.Commit(ctx)
}

// restoreRoles mends a change of settings that a crash has cut short. Another call's commit can have made one
// part of it durable without the other.
func (c *collection) restoreRoles() error {
	s, err := c.currentSettings()
	if err != nil {
		return err
	}
	roles, err := s.roles()
	if err != nil {
		return nil //nolint:nilerr // the metadata is from before its key had a meaning
	}
	return commitRoles(context.Background(), c.index, roles)
}
