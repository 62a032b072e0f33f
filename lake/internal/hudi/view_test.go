package hudi

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

func TestASnapshotIsTheNewestCommittedFileOfEachGroup(t *testing.T) {
	eachVersion(t, func(f *fixture) {
		if h := f.history(); h.Current != "" || len(h.Retained) != 0 {
			f.Fatalf("an empty table has the history %+v", h)
		}
		a1, b1 := f.base("x/a", 1, 0), f.base("y/z/a", 1, 0)
		f.commit(1, "commit", a1, b1)
		a2 := f.base("x/a", 2, 1)
		f.commit(2, "commit", a2)
		c3 := f.base("x/c", 3, 0)
		clustering := written(c3)
		clustering.Replaced = map[string][]string{"x": {"a"}}
		f.complete(3, 3, "replacecommit", clustering)
		f.put(f.timeline(instant(4)+".clean"), "no write")

		f.wantRetained(1, 2, 3)
		f.wantFiles(1, a1, b1)
		f.wantFiles(2, a2, b1)
		f.wantFiles(3, c3, b1)
		s := f.history().Retained[instant(3)]
		if s.Parent != instant(2) || !s.Time.Equal(time.Date(2026, 1, 2, 3, 4, 5, 3e6, time.UTC)) {
			f.Errorf("the last snapshot is %+v", s)
		}
		files, err := f.open(false).Files(f.Context(), instant(2))
		if err != nil || len(files) != 2 || files[0].Path != path.Join(f.root, a2.Path) || files[0].Size != 4 {
			f.Errorf("got the files %+v, %v", files, err)
		}
		f.forget(3)
		f.wantRetained(1, 2)
		f.wantFiles(2, a2, b1)
	})
}

func TestUncommittedFilesAreLeftOut(t *testing.T) {
	eachVersion(t, func(f *fixture) {
		f.put(f.timeline(instant(1)+".inflight"), "") // Older than every commit, and not archived.
		f.base("x/failed", 1, 0)
		a2 := f.base("x/a", 2, 0)
		f.commit(2, "commit", a2)
		f.put("x/a_9-9-9_"+instant(2)+".parquet", "what a task that was tried again left")
		f.base("x/orphan", 3, 0)
		f.begin(4, "replacecommit")
		f.base("x/slow", 4, 0)
		b5 := f.base("x/b", 5, 0)
		f.commit(5, "commit", b5)
		f.begin(6, "commit")
		f.base("x/a", 6, 2)
		f.base(".hoodie/metadata/files/m", 0, 0)
		f.put("backup/a_0-1-2_"+instant(0)+".parquet", "in no partition")

		f.wantRetained(2, 5)
		f.wantFiles(5, a2, b5)
		_, err := f.open(false).Files(f.Context(), instant(4))
		f.refused(err, instant(4))
	})
}

func TestArchivedWritesCountAsCompleted(t *testing.T) {
	eachVersion(t, func(f *fixture) {
		a1 := f.base("a", 1, 0)
		f.commit(1, "commit", a1)
		f.put(f.timeline(instant(1)+".savepoint"), "")
		f.base("b", 2, 0)
		b3, c4 := f.base("b", 3, 2), f.base("c", 4, 0)
		f.commit(4, "commit", c4)
		f.wantFiles(1, a1)
		f.wantFiles(4, a1, b3, c4)

		f.forget(1)
		d5 := f.base("d", 5, 0)
		f.put(f.timeline(instant(5)+".commit"), "") // It names no file.
		f.wantFiles(5, a1, b3, c4, d5)
	})
}

func TestAnInstantThatLostAFileIsNotRetained(t *testing.T) {
	for _, archived := range []bool{false, true} {
		for _, replaced := range []bool{false, true} {
			t.Run(fmt.Sprint(archived, replaced), func(t *testing.T) {
				eachVersion(t, func(f *fixture) {
					old := f.base("x/a", 1, 0)
					f.commit(1, "commit", old)
					f.commit(2, "commit", f.base("x/b", 2, 0))
					if replaced {
						f.complete(3, 3, "replacecommit", commitMetadata{Replaced: map[string][]string{"x": {"a"}}})
					} else {
						f.commit(3, "commit", f.base("x/a", 3, 1))
					}
					f.commit(4, "commit", f.base("x/c", 4, 0))
					if archived {
						f.forget(1)
						f.wantRetained(2, 3, 4)
					}
					f.remove(old.Path)
					f.wantRetained(3, 4)
				})
			})
		}
	}
}

func TestTheCurrentInstantNeverLosesAFileSilently(t *testing.T) {
	eachVersion(t, func(f *fixture) {
		a1 := f.base("a", 1, 0)
		f.commit(1, "commit", a1)
		f.remove(a1.Path)
		f.wantFiles(1, a1)
	})
}

func TestLogsLastUntilACompactionCompletes(t *testing.T) {
	eachVersion(t, func(f *fixture) {
		a1, log2, lone := f.base("x/a", 1, 0), f.log("x/a", 2, 1), f.log("x/b", 2, 2)
		f.commit(1, "deltacommit", a1)
		f.commit(2, "deltacommit", log2, lone)
		f.begin(3, "compaction")
		a3, b3, log4 := f.base("x/a", 3, 1), f.base("x/b", 3, 2), f.log("x/a", 4, 3)
		f.commit(4, "deltacommit", log4)
		f.begin(5, "deltacommit")
		f.log("x/a", 5, 3)
		f.put(log4.Path+".cdc", "")
		f.wantFiles(1, a1)
		f.wantFiles(4, a1, log2, log4, lone)
		_, err := f.open(false).Files(f.Context(), "")
		f.refused(err, f.root, "merge-on-read", log2.Path, "Spark")

		f.commit(3, "commit", a3, b3)
		f.wantFiles(3, a3, b3)
		f.wantFiles(4, a3, b3, log4)

		// Archived logs are still told from those of a running write, and from a torn one.
		f.forget(1, 2, 3, 4)
		f.commit(6, "deltacommit")
		f.put(f.log("x/a", 7, 3).Path, "#HUDI#\x00")
		f.wantFiles(6, a3, b3, log4)
	})
}

func TestALogThatCompletesAfterACompactionBeganOutlivesIt(t *testing.T) {
	f := newFixture(t, 9)
	early, late, a4 := f.log("a", 2, 1), f.log("a", 3, 1), f.base("a", 4, 1)
	f.commit(1, "deltacommit", f.base("a", 1, 0))
	f.commit(2, "deltacommit", early)
	f.complete(3, 5, "deltacommit", written(late))
	f.commit(4, "commit", a4)
	f.wantFiles(4, a4, late)

	f.forget(1, 2, 3)
	type row struct {
		Instant   string `parquet:"instantTime"`
		Completed string `parquet:"completionTime"`
	}
	f.put(f.timeline("history/_version_"), "7")
	name := path.Join(f.root, f.timeline("history/1_3_0.parquet"))
	f.check(parquet.WriteFile(name, []row{{instant(2), instant(2)}, {instant(3), instant(5)}}))
	info, err := os.Stat(name)
	f.check(err)
	f.put(f.timeline("history/manifest_7"),
		fmt.Sprintf(`{"files": [{"fileName": "1_3_0.parquet", "fileLen": %d}]}`, info.Size()))
	f.wantFiles(4, a4, late)
}

func TestBadCommitsAreNamed(t *testing.T) {
	eachVersion(t, func(f *fixture) {
		f.commit(1, "commit", writeStat{Path: "../elsewhere/a_0-1-2_1.parquet"})
		_, err := f.open(false).History(f.Context())
		f.refused(err, instant(1), "../elsewhere")
		f.forget(1)
		for _, name := range []string{instant(2) + ".commit", instant(2) + "_" + instant(3) + ".commit"} {
			f.put(f.timeline(name), `{"partitionToWriteStats": {`)
			_, err = f.open(false).History(f.Context())
			f.refused(err, name, "damaged")
			f.forget(2)
		}
	})
}

func TestUnsupportedTablesAreNamed(t *testing.T) {
	for word, f := range map[string]*fixture{
		`"5"`:          newFixture(t, 5),
		`"10"`:         newFixture(t, 10),
		"ORC":          newFixture(t, 9, "hoodie.table.base.file.format=ORC"),
		"bootstrapped": newFixture(t, 9, `hoodie.bootstrap.base.path=s3\://old`),
	} {
		_, err := Open(t.Context(), storage.New(nil), f.root, f.store, false)
		f.refused(err, f.root, word)
	}
	f := newFixture(t, 9)
	f.remove(".hoodie/hoodie.properties")
	_, err := Open(t.Context(), storage.New(nil), f.root, f.store, false)
	f.refused(err, "no Hudi table", f.root)

	// Hudi is rewriting the file.
	f.put(".hoodie/hoodie.properties", "")
	f.put(".hoodie/hoodie.properties.backup",
		"hoodie.table.version = 8\r\nhoodie.populate.meta.fields:false\r\nhoodie.table.recordkey.fields=id")
	if info := f.open(false).Info(); info.IDColumn != "id" {
		t.Errorf("got %+v", info)
	}
}

func FuzzCommitMetadata(f *testing.F) {
	m := written(writeStat{"x/a_0-1-2_1.parquet", 4, "null"})
	m.Extra[avroSchema] = `{"type": "record", "name": "r",
		"fields": [{"name": "emb", "type": {"type": "array", "items": "float"}}]}`
	text, _ := json.Marshal(m)
	f.Add(text, false)
	f.Add(avroCommit(f, m), true)
	f.Fuzz(func(t *testing.T, data []byte, isAvro bool) {
		c := &commit{instant: instant(1)}
		v := &view{timeline: timeline{commits: []*commit{c}}, groups: map[groupID]*group{}}
		if c.metadata.decode(data, isAvro) != nil || v.addCommitted() != nil {
			return
		}
		v.addCleaned()
		v.history = v.retained()
		if v.history.Current != c.instant {
			t.Fatalf("got %+v", v.history)
		}
		source := &Table{}
		source.latest.Store(v)
		if column, err := table.Find(t.Context(), source, "", "emb"); err == nil && column.Key != "emb" {
			t.Fatalf("got %+v", column)
		}
	})
}
