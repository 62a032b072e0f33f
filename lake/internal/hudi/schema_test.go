package hudi

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
)

func (f *fixture) column(snapshot, name string) table.Column {
	f.Helper()
	c, err := table.Find(f.Context(), f.open(false), snapshot, name)
	f.check(err)
	return c
}

func TestColumns(t *testing.T) {
	f := newFixture(t, 9)
	_, err := table.Find(t.Context(), f.open(false), "", "emb")
	f.refused(err, f.root, "no schema")
	f.commit(1, "commit")
	for name, want := range map[string]string{
		"emb":           "VECTOR(3, FLOAT) true 3 float32",
		"größe.emb":     "VECTOR(3, FLOAT) true 3 float32",
		"list":          "array<double> true 0 ",
		"words":         "array<string> false 0 ",
		"day":           "date false 0 ",
		recordKeyColumn: "string false 0 ",
	} {
		c := f.column("", name)
		got := fmt.Sprintf("%s %t %d %s", c.Type, c.Vector, c.Dim, c.Packed)
		if got != want || !regexp.MustCompile(`^[\w-]+$`).MatchString(c.Key) {
			t.Errorf("column %s is %q with the key %q, want %q", name, got, c.Key, want)
		}
	}
	_, err = table.Find(t.Context(), f.open(false), "", "lang.emb")
	f.refused(err, `"lang.emb"`)

	wider, stale := written(), written()
	wider.Extra[avroSchema] = strings.NewReplacer(`"size": 12`, `"size": 40`, `"dimension": 3`, `"dimension": 5`,
		"FLOAT", "DOUBLE").Replace(testSchema)
	stale.Operation = "CLUSTER"
	f.complete(2, 2, "commit", wider)
	f.complete(3, 3, "replacecommit", stale)
	now, then := f.column("", "emb"), f.column(instant(1), "emb")
	if now.Dim != 5 || now.Packed != datafile.PackedFloat64 || then.Dim != 3 {
		t.Errorf("the column is %+v, and was %+v", now, then)
	}
}

func TestColumnsCarryTheirTypeToTheFiles(t *testing.T) {
	f := newFixture(t, 9)
	f.commit(1, "commit")
	promoted := written()
	promoted.Extra[avroSchema] = strings.NewReplacer(`"id", "type": "long"`, `"id", "type": "string"`,
		`{"type": "int", "logicalType": "date"}`,
		`{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}`,
	).Replace(testSchema)
	f.complete(2, 2, "commit", promoted)
	for name, want := range map[string]parquetfile.Type{
		"id":   {Kind: parquetfile.String},
		"day":  {Kind: parquetfile.Decimal, Scale: 2},
		"at":   {Kind: parquetfile.Timestamp, Tick: time.Microsecond},
		"list": {Kind: parquetfile.Float, Size: 8},
	} {
		if got := f.column("", name).As; got != want {
			t.Errorf("column %s is %+v, not %+v", name, got, want)
		}
	}
	if got := f.column(instant(1), "id").As; got.Kind != parquetfile.Int {
		t.Errorf("before its promotion, id is %+v", got)
	}
}

func TestPartitionValues(t *testing.T) {
	const (
		simple  = "hoodie.table.keygenerator.type=SIMPLE\n"
		hive    = "hoodie.datasource.write.hive_style_partitioning=true\n"
		url     = "hoodie.datasource.write.partitionpath.urlencode=true\n"
		dropped = "hoodie.datasource.write.drop.partition.columns=true\n"
	)
	for _, c := range []struct {
		properties, fields, partition string
		want                          map[string]any
	}{
		{simple, "lang", "a b/c", map[string]any{"lang": "a b/c"}},
		// The writer may have spelt these in a way that the properties don't record.
		{simple, "lang", "a%2Fb/c", map[string]any{}},
		{simple, "lang", "lang=en", map[string]any{}},
		{simple, "lang", "2024/02/29", map[string]any{}},
		{simple, "lang,id", "LANG=en/id=7", map[string]any{}},
		{simple + hive, "lang", "en", map[string]any{}},
		{simple + hive, "lang", "lang=a%20b", map[string]any{}},
		{simple + hive, "lang", "lang=a=b", map[string]any{"lang": "a=b"}},
		{simple + dropped, "lang", "lang=en", map[string]any{"lang": "en"}},
		{simple + hive + url, "lang", "lang=a%2Fb+c", map[string]any{"lang": "a/b+c"}},
		{"hoodie.table.keygenerator.class=org.apache.hudi.keygen.ComplexKeyGenerator\n", "id,day,at",
			"-7/2024-02-29/99", map[string]any{"id": int64(-7), "day": "2024-02-29"}},
		{simple, "lang,id", "a/b/7", map[string]any{}},
		{simple, "lang", nullPartition, map[string]any{}},
		{simple, "day", "19782", map[string]any{}},
		{simple + "hoodie.datasource.write.slash.separated.date.partitioning=true\n", "lang", "2024/02/29",
			map[string]any{}},
		{"hoodie.table.keygenerator.type=TIMESTAMP\n", "id", "20240229", map[string]any{}},
	} {
		f := newFixture(t, 8, c.properties+"hoodie.table.partition.fields="+c.fields)
		f.commit(1, "commit", f.base(c.partition+"/a", 1, 0))
		files, err := f.open(false).Files(t.Context(), "")
		f.check(err)
		c.want[partitionColumn] = c.partition
		if !reflect.DeepEqual(files[0].Constants, c.want) {
			t.Errorf("%+v: got %v", c, files[0].Constants)
		}
	}

	f := newFixture(t, 8, simple, "hoodie.table.partition.fields=at",
		"hoodie.datasource.write.drop.partition.columns=true")
	f.commit(1, "commit", f.base("99/a", 1, 0))
	_, err := table.Find(t.Context(), f.open(false), "", "at")
	f.refused(err, `"at"`, partitionColumn)
}

func TestRenames(t *testing.T) {
	f := newFixture(t, 9)
	var history []string
	// evolve commits a schema whose columns have the ids 0, 1 and so on.
	evolve := func(n int, names []string, stats ...writeStat) {
		var avroFields, idFields []string
		for id, name := range names {
			avroFields = append(avroFields, fmt.Sprintf(`{"name": %q, "type": "long"}`, name))
			idFields = append(idFields, fmt.Sprintf(`{"id": %d, "name": %q, "type": "long"}`, id, name))
		}
		m := written(stats...)
		m.Extra[avroSchema] = `{"type": "record", "name": "r", "fields": [` + strings.Join(avroFields, ",") + "]}"
		m.Extra[evolvingSchema] = `{"version_id": ` + instant(n) + `, "fields": [` + strings.Join(idFields, ",") + "]}"
		history = append(history, m.Extra[evolvingSchema])
		f.put(".hoodie/.schema/"+instant(n)+".schemacommit", `{"schemas": [`+strings.Join(history, ",")+"]}")
		f.complete(n, n, "commit", m)
	}
	evolve(1, []string{"emb"}, f.base("a", 1, 0))
	evolve(2, []string{"old"})
	evolve(3, []string{"old", "emb"})
	c := f.column("", "old")
	if c.Key != f.column(instant(1), "emb").Key || !reflect.DeepEqual(c.Paths, [][]string{{"old"}, {"emb"}}) {
		t.Errorf("the renamed column is %+v", c)
	}
	_, err := table.Find(t.Context(), f.open(false), "", "emb")
	f.refused(err, `"emb"`, "another column", instant(1))

	evolve(4, []string{"old", "emb"}, f.base("a", 4, 1))
	if key := f.column("", "emb").Key; key == f.column("", "old").Key {
		t.Errorf("two columns have the key %q", key)
	}
}
