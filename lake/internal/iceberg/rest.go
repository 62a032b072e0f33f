package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/segivf/segivf/lake/internal/storage"
)

// restCatalog sends only the properties to change, and the server writes the metadata.
type restCatalog struct {
	*session
	identifier []string
	// table is the table's address.
	table *url.URL
}

func openREST(ctx context.Context, c Config, identifier []string) (catalog, error) {
	first, err := newSession(ctx, c.Catalog, merged(c.Properties))
	if err != nil {
		return nil, err
	}
	defer first.Close()
	address := first.base.JoinPath("config")
	if warehouse := c.Properties["warehouse"]; warehouse != "" {
		address.RawQuery = url.Values{"warehouse": {warehouse}}.Encode()
	}
	var config struct{ Defaults, Overrides map[string]string }
	if err := first.call(ctx, http.MethodGet, address, nil, &config); err != nil {
		return nil, err
	}

	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if endpoint != "" && config.Defaults["s3.endpoint"] != "" {
		config.Defaults["s3.endpoint"] = endpoint // The variables are the user's settings too.
	}
	properties := merged(config.Defaults, c.Properties, config.Overrides)
	s, err := newSession(ctx, cmp.Or(config.Overrides["uri"], config.Defaults["uri"], c.Catalog), properties)
	if err != nil {
		return nil, err
	}
	parts := make([]string, len(identifier))
	for i, part := range identifier {
		parts[i] = url.PathEscape(part)
	}
	last := len(parts) - 1
	namespace := strings.Join(parts[:last], cmp.Or(properties["namespace-separator"], "%1F"))
	table := s.base.JoinPath(properties["prefix"], "namespaces", namespace, "tables", parts[last])
	return &restCatalog{s, identifier, table}, nil
}

func (r *restCatalog) load(ctx context.Context) (*state, error) {
	var reply struct {
		File     string `json:"metadata-location"`
		Metadata json.RawMessage
		Config   map[string]string
		Grants   []storage.Grant `json:"storage-credentials"`
	}
	err := r.call(ctx, http.MethodGet, r.table, nil, &reply)
	if refusal, ok := errors.AsType[*restError](err); ok && refusal.status == http.StatusNotFound {
		return nil, errNoTable
	}
	if err != nil {
		return nil, err
	}
	s, err := parseState(reply.File, reply.Metadata)
	if err != nil {
		return nil, err
	}
	s.addressing = storage.Addressing(merged(r.properties, reply.Config))
	// Keys in the table's config are the protocol's older way, and have no prefix.
	s.grants = storage.UsableGrants(append(reply.Grants, storage.Grant{Config: reply.Config}))
	return s, nil
}

func (r *restCatalog) commit(ctx context.Context, base *state, set map[string]string, remove []string) error {
	type object = map[string]any
	updates := []object{}
	if len(set) > 0 {
		updates = append(updates, object{"action": "set-properties", "updates": set})
	}
	if len(remove) > 0 {
		updates = append(updates, object{"action": "remove-properties", "removals": remove})
	}
	last := len(r.identifier) - 1
	err := r.call(ctx, http.MethodPost, r.table, object{
		"identifier":   object{"namespace": r.identifier[:last], "name": r.identifier[last]},
		"requirements": []object{{"type": "assert-table-uuid", "uuid": base.UUID}},
		"updates":      updates,
	}, new(struct{}))
	if refusal, ok := errors.AsType[*restError](err); ok && refusal.status == http.StatusConflict {
		return errors.Join(errOvertaken, err)
	}
	return err
}

// merged lets later properties override earlier ones, under either name of the token's address.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
		if address := cmp.Or(layer[tokenAddressProperty], layer["rest.authorization-url"]); address != "" {
			all[tokenAddressProperty] = address
		}
	}
	return all
}
