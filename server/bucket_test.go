package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/test/faultstore"
	"github.com/segivf/segivf/test/ledger"
)

func inBucket(store *faultstore.Store, folder string) segivf.Location {
	return ledger.In(store, "bucket/"+folder)
}

// openIn starts a server with a cache of its own, as on another machine.
func openIn(t *testing.T, at segivf.Location, o Options) fixture {
	t.Helper()
	var err error
	at.Cache, err = segivf.OpenCache(segivf.CacheOptions{Dir: t.TempDir()})
	must(t, err)
	t.Cleanup(at.Cache.Close)
	s, err := OpenAt(t.Context(), at, o)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() }) // one that has been replaced may have writes that can't be committed
	return fixture{Server: s, t: t}
}

func point(id int) string { return fmt.Sprintf(`{"points":[{"id":%d,"vector":[%d]}]}`, id, id) }

const (
	oneWide   = `{"vectors":{"size":1,"distance":"Dot"}}`
	countNow  = "/points/count?consistency=all"
	pointToC  = `{"actions":[{"create_alias":{"alias_name":"live","collection_name":"c"}}]}`
	rarely    = time.Hour // so that only consistency makes a replica look again
	briefLife = 150 * time.Millisecond
)

func TestAReplicaOfABucketSeesItsClientsWrites(t *testing.T) {
	store := faultstore.New()
	writer := openIn(t, inBucket(store, "db"), Options{})
	replica := openIn(t, inBucket(store.Client(), "db"), Options{ReadOnly: true, RefreshInterval: rarely})
	replica.refuses("GET C", "", 404, "doesn't exist")
	for _, name := range []string{"c", "commits", "My%20Docs"} {
		at := " /collections/" + name
		writer.ok("PUT"+at, oneWide)
		writer.refuses("PUT"+at, oneWide, 409, "already exists")
		writer.ok("PUT"+at+"/points", point(1))
		replica.expect("POST"+at+"/points/count", `{}`, `{"count":1}`)
		writer.ok("PUT"+at+"/points", point(2))
		replica.expect("POST"+at+"/points/count", `{}`, `{"count":1}`)
		replica.expect("POST"+at+countNow, `{}`, `{"count":2}`)
	}
	later := openIn(t, inBucket(store.Client(), "db"), Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	later.expect("GET /collections", "", `{"collections":[{"name":"My Docs"},{"name":"c"},{"name":"commits"}]}`)
	writer.ok("POST /collections/aliases", pointToC)
	replica.expect("POST /collections/live/points/query", `{"query":[1],"limit":1}`,
		`{"points":[{"id":2,"version":0,"score":2.0}]}`)
	replica.refuses("PUT C/points", point(3), 403, "read-only")

	snapshot := writer.snapshotOf("C")
	writer.expect("DELETE C", "", "true")
	eventually(t, "it goes", func() bool { return later.ok("GET C/exists", "") == `{"exists":false}` })
	writer.ok("PUT C", `{"vectors":{"size":2,"distance":"Dot"}}`)
	replica.expect("POST C"+countNow, `{}`, `{"count":0}`)
	replica.refuses("GET C", "", 200, `"size":2`)
	writer.ok("PUT C/snapshots/recover", location(snapshot.Name))
	for _, f := range []fixture{writer, replica} {
		f.expect("POST C"+countNow, `{}`, `{"count":2}`)
	}
	replica.refuses("GET /metrics", "", 200, `segivf_store_requests_total{kind="get",store="data"}`)
	replica.refuses("GET /metrics", "", 200, "segivf_writer 0")

	one := openIn(t, inBucket(store.Client(), "db/c"), Options{ReadOnly: true})
	one.expect("GET /collections", "", `{"collections":[{"name":"c"}]}`)
	one.expect("POST C/points/count", `{}`, `{"count":2}`)
}

func TestAReplicaOutlastsItsStore(t *testing.T) {
	store := faultstore.New()
	writer, failing := openIn(t, inBucket(store, "db"), Options{}), store.Client()
	writer.ok("PUT C", oneWide)
	writer.ok("PUT C/points", point(1))
	replica := openIn(t, inBucket(failing, "db"), Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	replica.expect("POST C/points/count", `{}`, `{"count":1}`)
	failing.SetFaults(func(faultstore.Request) faultstore.Fault { return faultstore.Fail })
	writer.ok("PUT C/points", point(2))
	replica.refuses("POST C"+countNow, `{}`, 503, "cannot learn of the latest writes")
	replica.expect("POST C/points/count", `{}`, `{"count":1}`)
	replica.refuses("GET /collections/d/exists", "", 500, "timed out")
	failing.SetFaults(nil)
	replica.expect("POST C"+countNow, `{}`, `{"count":2}`)
}

func TestASecondServerWritesOnlyWhenToldTo(t *testing.T) {
	store := faultstore.New()
	first := openIn(t, inBucket(store, "db"), Options{})
	first.ok("PUT C", oneWide)
	first.ok("PUT C/points", point(1))
	at := inBucket(store.Client(), "db")
	if _, err := OpenAt(t.Context(), at, Options{}); !errors.Is(err, segivf.ErrLocked) {
		t.Fatalf("a second writer: %v", err)
	}
	at.TakeOver = true
	second := openIn(t, at, Options{})
	second.ok("PUT C/points", point(2))
	first.refuses("PUT C/points", point(3), 503, "another server")
	first.refuses("POST /collections/aliases", pointToC, 503, "another server")
	first.refuses("PUT /collections/d", oneWide, 503, "another server")
	first.refuses("DELETE C", "", 503, "another server")
	const both = `{"points":[{"id":1},{"id":2}],"next_page_offset":null}`
	for _, f := range []fixture{first, second} {
		eventually(t, "it has both", func() bool {
			return f.ok("POST C/points/scroll", `{"with_payload":false}`) == both
		})
	}
}

func TestAStandbyTakesOverFromAPausedServer(t *testing.T) {
	store, o := faultstore.New(), Options{Standby: true, Lease: briefLife}
	servers := []fixture{openIn(t, inBucket(store, "db"), o)}
	writes := func(f fixture, route, body string) {
		t.Helper()
		eventually(t, route, func() bool {
			status, _ := f.do(route, body)
			return status == http.StatusOK
		})
	}
	writes(servers[0], "PUT C", oneWide)
	writes(servers[0], "PUT C/points", point(1))

	var paused sync.RWMutex
	held := make(chan struct{}, 1)
	paused.Lock()
	store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		if r.Changes() && strings.Contains(r.Name, "db/c/") {
			select {
			case held <- struct{}{}:
			default:
			}
		}
		paused.RLock()
		defer paused.RUnlock()
		return faultstore.None
	})
	late := make(chan int)
	go func() {
		status, _ := servers[0].do("PUT C/points", point(2))
		late <- status
	}()
	select { // if its lease is old, it first asks about that, and is paused there
	case <-held:
	case <-time.After(briefLife):
	}
	o.Lease = time.Hour // so that the first can't take it back, however slow the machine is
	servers = append(servers, openIn(t, inBucket(store.Client(), "db"), o))
	writes(servers[1], "PUT C/points", point(3))
	paused.Unlock()
	if status := <-late; status != http.StatusServiceUnavailable {
		t.Errorf("the paused server answered %d", status)
	}

	must(t, servers[1].Close())
	writes(servers[0], "PUT C/points", point(4))
	servers[0].expect("POST C/points/scroll", `{"with_payload":false}`,
		`{"points":[{"id":1},{"id":3},{"id":4}],"next_page_offset":null}`)
}

func TestABackupIsAServersHome(t *testing.T) {
	store := faultstore.New()
	for name, to := range map[string]segivf.Location{
		"directory": {Path: filepath.Join(t.TempDir(), "copy")}, "bucket": inBucket(store, "copy"),
	} {
		t.Run(name, func(t *testing.T) {
			f := filled(t, Options{})
			f.ok("PUT /collections/Gone", oneWide)
			f.ok("PUT /collections/anew", oneWide)
			f.ok("PUT /collections/anew/points", point(1))
			f.ok("POST /collections/aliases", pointToC)
			if n, err := f.Backup(t.Context(), to, 2); n != 3 || err != nil {
				t.Fatal(n, err)
			}
			f.ok("PUT /collections/anew/points", point(2))
			_, err := f.Backup(t.Context(), to, 2)
			must(t, err)
			f.ok("DELETE /collections/Gone", "")
			f.ok("DELETE /collections/anew", "")
			f.ok("PUT /collections/anew", oneWide)
			f.ok("POST C/points/delete", `{"points":[2]}`)
			if n, err := f.Backup(t.Context(), to, 2); n != 2 || err != nil {
				t.Fatal(n, err)
			}
			if kept, err := to.Join("c").Backups(t.Context()); err != nil || len(kept) != 2 || kept[1].Rows != 3 {
				t.Error(kept, err)
			}
			restored := openIn(t, to, Options{})
			restored.expect("GET /collections", "", `{"collections":[{"name":"anew"},{"name":"c"}]}`)
			restored.expect("POST /collections/live/points/count", `{}`, `{"count":2}`)
			restored.expect("POST /collections/anew/points/count", `{}`, `{"count":0}`)
			if _, err := restored.Backup(t.Context(), to, 1); err == nil || !strings.Contains(err.Error(), "its own") {
				t.Errorf("a backup to itself: %v", err)
			}
			must(t, restored.Close())
			if _, err := f.Backup(t.Context(), to, 2); err == nil || !strings.Contains(err.Error(), "has been served") {
				t.Errorf("a backup over a server's writes: %v", err)
			}

			store := cmp.Or(hidden.Of(&to).Store, iopath.LocalStore())
			objects, err := store.List(t.Context(), to.Path+"/.segivf/former")
			must(t, err)
			rows := map[string]string{}
			for _, object := range objects {
				folders := strings.Split(object.Name, "/")
				kept, err := to.Join(".segivf/former/" + folders[0] + "/" + folders[1]).Backups(t.Context())
				must(t, err)
				rows[folders[1][:4]] = fmt.Sprint(len(kept), " from ", kept[len(kept)-1].Rows, " to ", kept[0].Rows)
			}
			if !maps.Equal(rows, map[string]string{"anew": "2 from 1 to 2", "gone": "2 from 0 to 0"}) {
				t.Errorf("%v were set aside", rows)
			}
		})
	}
}

func TestBackupsFollowTheClock(t *testing.T) {
	to := segivf.Location{Path: t.TempDir()}
	f := filled(t, Options{BackupTo: to, BackupEvery: 20 * time.Millisecond, BackupKeep: 2})
	eventually(t, "two are kept", func() bool {
		kept, _ := to.Join("c").Backups(t.Context())
		return len(kept) == 2 && kept[1].Rows == 3
	})
	f.refuses("GET /metrics", "", 200, "segivf_backup_failures_total 0")
}
