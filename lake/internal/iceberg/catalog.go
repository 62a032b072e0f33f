package iceberg

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"net/url"
	"os"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	_ "github.com/apache/iceberg-go/catalog/rest" // registers the catalog type
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	_ "github.com/apache/iceberg-go/io/gocloud/s3" // registers s3://
	_ "modernc.org/sqlite"                         // registers the driver
)

// openCatalog returns the catalog at uri, and the function that closes it.
func openCatalog(ctx context.Context, uri, name string, given map[string]string) (catalog.Catalog, func() error, error) {
	properties := iceberg.Properties{}
	// iceberg-go sees these variables too, but would address the bucket as a
	// host name, and has no default region.
	if endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), given["s3.endpoint"]); endpoint != "" {
		properties["s3.endpoint"] = endpoint
		properties["s3.region"] = cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1")
	}
	maps.Copy(properties, given)

	if path, ok := strings.CutPrefix(uri, "sqlite:///"); ok {
		return openSQLite(path, name, properties)
	}
	if !strings.HasPrefix(uri, "http://") && !strings.HasPrefix(uri, "https://") {
		return nil, nil, fmt.Errorf("it is neither sqlite:///FILE nor the http(s) address of a REST catalog")
	}
	properties["type"], properties["uri"] = "rest", uri
	c, err := catalog.Load(ctx, name, properties)
	return c, func() error { return nil }, err
}

func openSQLite(path, name string, properties iceberg.Properties) (catalog.Catalog, func() error, error) {
	// SQLite would create a missing file, or report it as a lack of memory.
	if _, err := os.Stat(path); err != nil {
		return nil, nil, fmt.Errorf("%w (an absolute path takes four slashes: sqlite:////path)", err)
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?mode=rw&_pragma=busy_timeout(30000)")
	if err != nil {
		return nil, nil, err
	}
	properties["init_catalog_tables"] = "false"
	c, err := sqlcatalog.NewCatalog(name, db, sqlcatalog.SQLite, properties)
	if err != nil {
		_ = db.Close() // nothing was written
		return nil, nil, err
	}
	return c, db.Close, nil
}

// redacted returns a catalog's address without its password.
func redacted(uri string) string {
	if u, err := url.Parse(uri); err == nil && u.User != nil {
		return u.Redacted()
	}
	return uri
}
