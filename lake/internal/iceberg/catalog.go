package iceberg

import (
	"context"
	"errors"
	"regexp"
	"strings"
)

var (
	errNoTable   = errors.New("the catalog has no such table")
	errOvertaken = errors.New("another writer committed first")
)

// A catalog finds the present state of one table, and changes its properties.
type catalog interface {
	// load fails with errNoTable if the table isn't there.
	load(ctx context.Context) (*state, error)
	// commit sets and removes properties, and changes nothing else. It fails with
	// errOvertaken if another writer got in after base was loaded.
	commit(ctx context.Context, base *state, set map[string]string, remove []string) error
	Close() error
}

// postgresScheme takes the spellings of libpq, SQLAlchemy and JDBC.
var postgresScheme = regexp.MustCompile(`^(jdbc:)?postgres(ql)?(\+\w+)?://`)

// forLibpq respells an address of PostgreSQL. In the parameters of the other two spellings, a plus is a space.
func forLibpq(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	if place, parameters, ok := strings.Cut(rest, "?"); ok && strings.ContainsAny(scheme, ":+") {
		rest = place + "?" + strings.ReplaceAll(parameters, "+", "%20")
	}
	return "postgresql://" + rest
}

func openCatalog(ctx context.Context, c Config) (catalog, error) {
	identifier := strings.Split(c.Table, ".")
	if postgresScheme.MatchString(c.Catalog) {
		return openPostgres(forLibpq(c.Catalog), c, identifier)
	}
	if path, ok := strings.CutPrefix(c.Catalog, "sqlite:///"); ok {
		return openSQLite(path, c, identifier)
	}
	if strings.HasPrefix(c.Catalog, "http://") || strings.HasPrefix(c.Catalog, "https://") {
		return openREST(ctx, c, identifier)
	}
	return nil, errors.New("it is not sqlite:///FILE, postgresql://HOST/DATABASE or a REST catalog's http(s) address")
}

// An address that doesn't parse may still hold a password, so these take whatever might be one.
var (
	passwordBeforeHost = regexp.MustCompile(`(://[^:/]*:).*@`)
	passwordByName     = regexp.MustCompile(`(?i)(password\s*=).*`)
)

// redacted returns a catalog's address without its password.
func redacted(uri string) string {
	return passwordBeforeHost.ReplaceAllString(passwordByName.ReplaceAllString(uri, "${1}xxxxx"), "${1}xxxxx@")
}
