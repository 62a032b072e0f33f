package iceberg

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// awkward has numbers that float64 can't hold, and keys that no reader knows, at every level.
const awkward = `{"format-version": 2, "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "location": %q,
	"last-sequence-number": 0, "last-updated-ms": 1602638573590, "last-column-id": 6, "current-schema-id": 0,
	"schemas": [{"type": "struct", "schema-id": 0, "x-owner": "me", "fields": [
		{"id": 1, "name": "largest", "required": false, "type": "long",
			"initial-default": 9223372036854775807, "write-default": 9223372036854775807, "x-unit": [1e400]},
		{"id": 2, "name": "s", "required": false, "type": {"type": "struct", "fields": [
			{"id": 3, "name": "odd", "required": false, "type": "long", "initial-default": -9007199254740993}]}},
		{"id": 4, "name": "price", "required": false, "type": "decimal(38, 2)", "initial-default": "14.20"},
		{"id": 5, "name": "ratio", "required": false, "type": "double", "initial-default": 1.0}]}],
	"default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": []}], "last-partition-id": 999,
	"default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
	"properties": {"note": "<\u00e9> & \u2028", "write.metadata.compression-codec": %q,
		"write.metadata.previous-versions-max": "2"},
	"x-vendor": {"big": 123456789012345678901234567890, "none": null}}`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAwkward(t *testing.T, codec string) *Table {
	folder := filepath.ToSlash(t.TempDir())
	first := folder + "/metadata/v7.metadata.json"
	check(t, storage.New(nil).Put(t.Context(), first, strings.NewReader(fmt.Sprintf(awkward, folder, codec))))
	db, err := sql.Open("sqlite", folder+"/catalog.db")
	check(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name,
		metadata_location, previous_metadata_location);
		INSERT INTO iceberg_tables VALUES ('c', 'a.b', 't', ?, NULL)`, first)
	check(t, err)
	tb, err := Open(t.Context(),
		Config{Table: "a.b.t", Catalog: "sqlite:///" + folder + "/catalog.db", CatalogName: "c"})
	check(t, err)
	t.Cleanup(func() { check(t, tb.Close()) })
	return tb
}

func pointer(snapshot int) table.Pointer {
	return table.Pointer{Index: "1-dot", Snapshot: fmt.Sprint(snapshot), Generation: "g"}
}

func TestACommitChangesOnlyItsProperty(t *testing.T) {
	for codec, suffix := range map[string]string{"none": "", "gzip": ".gz", "zstd": ".zstd"} {
		tb := openAwkward(t, codec)
		var want, got map[string]any
		check(t, decodeExactly(tb.loaded.Load().text, &want))
		check(t, tb.Publish(t.Context(), pointer(1), ""))
		check(t, tb.Publish(t.Context(), pointer(2), ""))
		before, err := tb.load(t.Context())
		check(t, err)
		check(t, tb.Retract(t.Context(), []table.Pointer{pointer(1)}))
		after, err := tb.load(t.Context())
		check(t, err)
		check(t, decodeExactly(after.text, &got))

		name, log := filepath.Base(after.file), got[logKey].([]any)
		if !strings.HasPrefix(name, "00010-") || name[42:] != suffix+".metadata.json" {
			t.Errorf("%s: the third commit after version 7 is %s", codec, name)
		}
		if len(log) != 2 || log[1].(map[string]any)["metadata-file"] != before.file {
			t.Errorf("%s: the log is %v", codec, log)
		}
		want[propertiesKey].(map[string]any)["segivf.index.1-dot.2"] =
			`{"index":"1-dot","snapshot":"2","time":"0001-01-01T00:00:00Z","generation":"g"}`
		want[logKey], want[updatedKey] = log, got[updatedKey]
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got\n%v\nwant\n%v", codec, got, want)
		}
	}
}

func TestAnyOtherChangeIsNamed(t *testing.T) {
	before := fmt.Sprintf(awkward, "/t", "none")
	for key, edit := range map[string][2]string{
		"schemas":    {"-9007199254740993", "-9007199254740992"},
		"x-vendor":   {`, "none": null`, ""},
		"properties": {`"note"`, `"Note"`},
		"refs":       {`"x-vendor"`, `"refs": {}, "x-vendor"`},
	} {
		after := strings.Replace(before, edit[0], edit[1], 1)
		err := onlyPropertiesDiffer([]byte(before), []byte(after), nil, nil)
		if err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("a change of %s gave %v", key, err)
		}
	}
}

func TestCommitsSideBySideAreAllKept(t *testing.T) {
	tb := openAwkward(t, "none")
	const writers = 4
	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() {
			if err := tb.Publish(t.Context(), pointer(i), ""); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	pointers, err := tb.Pointers(t.Context())
	check(t, err)
	files, err := tb.manifests.List(t.Context(), tb.info.Location+"/metadata")
	check(t, err)
	if len(pointers) != writers || len(files) != 1+writers {
		t.Errorf("the pointers are %v, and the metadata files %v", pointers, files)
	}
}

// openAwkwardByREST also returns the bodies of the commits that the server has had.
func openAwkwardByREST(t *testing.T) (*Table, <-chan string) {
	commits := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/tokens" && strings.Contains(string(body), "client_secret=secret"):
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "granted", "token_type": "bearer"}`)
		case r.Header.Get("Authorization") != "Bearer granted" || r.Header.Get("X-Team") != "search":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.String() == "/v1/config?warehouse=main":
			fmt.Fprint(w, `{"defaults": {}, "overrides": {"prefix": "p"}}`)
		case r.URL.Path == "/v1/p/namespaces/db/tables/t":
			if r.Method == http.MethodPost {
				commits <- string(body)
			}
			fmt.Fprintf(w, `{"metadata-location": "/t/1.metadata.json", "metadata": `+awkward+`}`, "/t", "none")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	tb, err := Open(t.Context(), Config{Table: "db.t", Catalog: server.URL, Properties: map[string]string{
		"credential": "id:secret", "oauth2-server-uri": server.URL + "/tokens",
		"warehouse": "main", "header.X-Team": "search",
	}})
	check(t, err)
	t.Cleanup(func() { check(t, tb.Close()) })
	return tb, commits
}

func TestARESTCommitSendsOnlyItsProperty(t *testing.T) {
	tb, commits := openAwkwardByREST(t)
	check(t, tb.Publish(t.Context(), pointer(1), ""))
	var sent struct {
		Updates []struct {
			Action  string
			Updates map[string]string
		}
	}
	check(t, json.Unmarshal([]byte(<-commits), &sent))
	if len(sent.Updates) != 1 || sent.Updates[0].Action != "set-properties" || len(sent.Updates[0].Updates) != 1 {
		t.Errorf("sent %+v", sent)
	}
}

func TestDefaultsAreExact(t *testing.T) {
	byREST, _ := openAwkwardByREST(t)
	for _, tb := range []*Table{openAwkward(t, "none"), byREST} {
		for name, want := range map[string]any{
			"largest": int64(1<<63 - 1), "s.odd": int64(-1<<53 - 1), "price": json.Number("14.20"), "ratio": 1.0,
		} {
			if c, err := table.Find(t.Context(), tb, "", name); err != nil || c.Default != want {
				t.Errorf("%s: the default of %s is %#v, %v", tb.info.Name, name, c.Default, err)
			}
		}
	}
}
