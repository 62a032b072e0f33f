package iceberg

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/segivf/segivf/lake/internal/storage"
)

// sqlCatalog is a row of the table that PyIceberg's SqlCatalog and Java's
// JdbcCatalog keep. The row names a metadata file, and the client writes the
// next one.
type sqlCatalog struct {
	*sql.DB
	files *storage.Client
	// key fills in whereTable.
	key []any
}

const whereTable = " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3"

// connectTimeout ends the wait for a database that doesn't answer, unless its address sets another.
const connectTimeout = 30 * time.Second

func newSQLCatalog(db *sql.DB, c Config, identifier []string) *sqlCatalog {
	last := len(identifier) - 1
	key := []any{c.CatalogName, strings.Join(identifier[:last], "."), identifier[last]}
	return &sqlCatalog{db, storage.New(c.Properties), key}
}

func openPostgres(address string, c Config, identifier []string) (catalog, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil || strings.Contains(config.Host+config.Database, "@") {
		// The parser's own words may quote the password, and so would those of a connection to its second half.
		return nil, errors.New("write it postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with each part " +
			"percent-encoded, and only libpq's parameters")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // A pooler may not keep prepared statements.
	return newSQLCatalog(stdlib.OpenDB(*config), c, identifier), nil
}

func openSQLite(path string, c Config, identifier []string) (catalog, error) {
	// SQLite would create a missing file, or report it as a lack of memory.
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%w (an absolute path takes four slashes: sqlite:////path)", err)
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?mode=rw&_pragma=busy_timeout(30000)")
	return newSQLCatalog(db, c, identifier), err
}

func (c *sqlCatalog) load(ctx context.Context) (*state, error) {
	var file string
	const query = "SELECT metadata_location FROM iceberg_tables" + whereTable + " AND metadata_location IS NOT NULL"
	err := c.QueryRowContext(ctx, query, c.key...).Scan(&file)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, errNoTable
	}
	if err != nil {
		return nil, err
	}
	text, err := readMetadata(ctx, c.files, file)
	if err != nil {
		return nil, err
	}
	return parseState(file, text)
}

func (c *sqlCatalog) commit(ctx context.Context, base *state, set map[string]string, remove []string) error {
	next, err := writeNextMetadata(ctx, c.files, base, set, remove)
	if err != nil {
		return err
	}
	const swap = "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = metadata_location" +
		whereTable + " AND metadata_location = $5"
	result, err := c.ExecContext(ctx, swap, slices.Concat(c.key, []any{next, base.file})...)
	if err != nil {
		return err // The file stays, since the row may name it.
	}
	swapped, err := result.RowsAffected()
	if err == nil && swapped == 0 {
		return errors.Join(errOvertaken, c.files.Remove(ctx, next))
	}
	return err
}
