package buckets_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/test/ledger"
)

func TestBackupsKeepGenerations(t *testing.T) {
	for _, name := range []string{"folder to bucket", "bucket to folder", "bucket to bucket", "folder to folder"} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t).withGrace(noGrace)
			location := func(kind, name string) segivf.Location {
				if kind == "bucket" {
					return m.Join(name)
				}
				return segivf.Location{Path: filepath.Join(t.TempDir(), name)}
			}
			kinds := strings.Split(name, " to ")
			from, to := location(kinds[0], "index"), location(kinds[1], "backup")
			files := func() int {
				local, _ := filepath.Glob(filepath.Join(to.Path, "*.seg"))
				return len(local) + len(m.objects("backup/data/")) - len(m.objects(".manifest"))
			}
			if backups, err := to.Backups(bg); len(backups) > 0 || err != nil {
				t.Fatalf("at first there are %v, %v", backups, err)
			}
			ix, err := from.Open(bg, ledger.Options())
			ok(t, err)
			defer ix.Close()
			steps := map[uint64]int{}
			for step := 1; step <= 5; step++ {
				commit(t, ix, step, step)
				ok(t, ix.Compact(bg, 1))
				generation, err := ix.BackupTo(bg, to, 3)
				ok(t, err)
				steps[generation] = step
			}
			backups, err := to.Backups(bg)
			if len(backups) != 3 || err != nil || files() != 3 {
				t.Fatalf("%d files hold %v, %v", files(), backups, err)
			}
			for i, b := range backups {
				old, err := to.OpenBackup(bg, b.Generation, segivf.Options{})
				ok(t, err)
				restored := location(kinds[0], "restored")
				_, err = old.BackupTo(bg, restored, 1)
				ok(t, err)
				ok(t, old.Check(bg))
				rows := old.Stats().Rows
				ok(t, old.Close())
				step, err := book.Stored(bg, restored)
				if err != nil || step != 5-i || step != steps[b.Generation] || b.Rows != rows || b.Time.Year() < 2020 {
					t.Errorf("%+v restores step %d: %v", b, step, err)
				}
			}
			_, err = to.OpenBackup(bg, backups[2].Generation-1, segivf.Options{})
			refused(t, err, segivf.ErrNoIndex)

			// Nothing is new, so the generations share a file.
			_, err = ix.BackupTo(bg, to, 2)
			if backups, _ := to.Backups(bg); len(backups) != 2 || err != nil || files() != 1 {
				t.Errorf("%d files hold %v, %v", files(), backups, err)
			}
		})
	}
}

func TestABackupLeavesAnotherIndexAlone(t *testing.T) {
	m := newMachine(t)
	other := m.in("other").writer()
	_, err := m.in("own").writer().BackupTo(bg, m.in("other").takingOver().Location, 1)
	refused(t, err, segivf.ErrInvalid)
	commit(t, other, 1, 1)
	_, err = other.BackupTo(bg, m.in("other").Location, 1)
	refused(t, err, segivf.ErrLocked)
}

func TestALargeFileMovesToTheCache(t *testing.T) {
	m, folder := newMachine(t), t.TempDir()
	cache, err := segivf.OpenCache(segivf.CacheOptions{Dir: folder})
	ok(t, err)
	defer cache.Close()
	m.Cache = cache
	ix := m.open(segivf.Options{Dim: 4})
	text := strings.Repeat("0123456789", 100_000)
	for _, id := range strings.Fields("a b c d e f g h i") {
		ok(t, ix.Upsert(bg, segivf.Doc{ID: id, Vector: []float32{1, 2, 3, 4}, Fields: map[string]any{"text": text}}))
	}
	ok(t, ix.Refresh(bg))
	staged, _ := filepath.Glob(filepath.Join(folder, "*staging*", "*.seg"))
	if sent := m.objects("/data/"); len(sent) != 1 || len(staged) > 0 {
		t.Errorf("before its commit, the bucket has %q and the disk %q", sent, staged)
	}
	if got := m.during(func() { ok(t, ix.Commit(bg)) }); got != "PutNew" {
		t.Errorf("the commit took %q", got)
	}
	ok(t, ix.Close())
	if staged, _ := filepath.Glob(filepath.Join(folder, "*staging*")); len(staged) > 0 {
		t.Errorf("the writer has left %q", staged)
	}
	ok(t, os.RemoveAll(folder))
	if doc, err := m.another().reader().Get(bg, "i"); err != nil || doc.Fields["text"] != text {
		t.Errorf("the row is lost: %v", err)
	}
}
