package server

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/test/faultstore"
)

// cutShort lets so many of a client's requests through, and spoils the rest. It returns a function that ends the
// trouble, and reports whether there was any.
func cutShort(store *faultstore.Store, sound int64, fault faultstore.Fault) (mend func() bool) {
	var sent atomic.Int64
	store.SetFaults(func(faultstore.Request) faultstore.Fault {
		if sent.Add(1) > sound {
			return fault
		}
		return faultstore.None
	})
	return func() bool {
		store.SetFaults(nil)
		return sent.Load() > sound
	}
}

// stride is how far apart the requests lie at which a test cuts some work short.
func stride() int64 {
	if testing.Short() {
		return 3
	}
	return 1
}

func TestARestoreInABucketIsCutShort(t *testing.T) {
	for sound, cut := int64(0), true; cut; sound += stride() {
		store := faultstore.New()
		f := openIn(t, inBucket(store, "db"), Options{Lease: time.Hour})
		f.ok("PUT C", oneWide)
		f.ok("PUT C/points", point(1))
		snapshot := f.snapshotOf("C")
		f.ok("PUT C/points", point(2))
		mend := cutShort(store, sound, []faultstore.Fault{faultstore.LoseReply, faultstore.Late}[sound%2])
		status, _ := f.do("PUT C/snapshots/recover", location(snapshot.Name))
		cut = mend()

		f.ok("PUT C/points", point(3))
		store.Deliver()
		count := f.ok("POST C/points/count", `{}`)
		if count != `{"count":2}` && (count != `{"count":3}` || status == http.StatusOK) {
			t.Fatalf("after %d requests, the restore answered %d and left %s", sound, status, count)
		}
		must(t, f.Close())
		next := openIn(t, inBucket(store.Client(), "db"), Options{})
		next.expect("POST C/points/count", `{}`, count)
		next.ok("GET C/points/3", "")
		must(t, next.Close())
	}
}

func TestADeletionInABucketIsCutShort(t *testing.T) {
	for sound, cut := int64(0), true; cut; sound += stride() {
		store := faultstore.New()
		f := openIn(t, inBucket(store, "db"), Options{Lease: time.Hour})
		f.ok("PUT C", oneWide)
		f.ok("PUT C/points", point(1))
		mend := cutShort(store, sound, faultstore.Fail)
		f.do("DELETE C", "")
		cut = mend()
		f.ok("DELETE C", "")
		f.refuses("GET C", "", 404, "doesn't exist")
		for name := range store.Objects() {
			if strings.Contains(name, "/c/data/") {
				t.Fatalf("after %d requests, a second deletion has left %s", sound, name)
			}
		}
		must(t, f.Close())
	}
}

func TestAServerThatHasYetToLearnOfItsSuccessor(t *testing.T) {
	store := faultstore.New()
	first := openIn(t, inBucket(store, "db"), Options{Lease: time.Hour})
	at := inBucket(store.Client(), "db")
	at.TakeOver = true
	for _, name := range []string{"c", "d"} {
		first.ok("PUT /collections/"+name, oneWide)
		first.ok("PUT /collections/"+name+"/points", point(1))
	}
	first.expect("POST C"+countNow, `{}`, `{"count":1}`)
	second := openIn(t, at, Options{})
	second.ok("PUT C/points", point(2))
	second.ok("PUT /collections/d/points", point(2))
	second.ok("POST /collections/aliases", pointToC)

	first.expect("POST C"+countNow, `{}`, `{"count":2}`)
	first.refuses("POST /collections/d/points/delete", `{"filter":{"must":[{"has_id":[2]}]}}`, 503, "another server")
	const dropAlias = `{"actions":[{"delete_alias":{"alias_name":"live"}}]}`
	first.refuses("POST /collections/aliases", dropAlias, 503, "another server")
}

// holdBack pauses a client's requests that are chosen, until resume.
func holdBack(t *testing.T, store *faultstore.Store, chosen func(faultstore.Request) bool) (<-chan struct{}, func()) {
	held, resumed := make(chan struct{}), make(chan struct{})
	hold, resume := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		if chosen(r) {
			hold()
			<-resumed
		}
		return faultstore.None
	})
	return held, resume
}

func TestASlowListingDoesNotBringACollectionBack(t *testing.T) {
	store := faultstore.New()
	f := openIn(t, inBucket(store, "db"), Options{RefreshInterval: rarely})
	f.ok("PUT C", oneWide)
	f.ok("PUT /collections/d", oneWide)
	before := len(store.Requests())
	held, resume := holdBack(t, store, func(r faultstore.Request) bool { return strings.Contains(r.Name, "db/d/") })
	var listing sync.WaitGroup
	listing.Go(func() { f.do("GET /collections", "") })
	<-held
	eventually(t, "it reads c's commit", func() bool {
		for _, r := range store.Requests()[before:] {
			if r.Op == "Read" && strings.Contains(r.Name, "db/c/") {
				return true
			}
		}
		return false
	})
	f.ok("DELETE C", "")
	resume()
	listing.Wait()
	f.ok("PUT C", oneWide)
}

func TestAReplicasAliasesOutlastItsStore(t *testing.T) {
	store := faultstore.New()
	writer, failing := openIn(t, inBucket(store, "db"), Options{}), store.Client()
	writer.ok("PUT C", oneWide)
	writer.ok("POST /collections/aliases", pointToC)
	replica := openIn(t, inBucket(failing, "db"), Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	ofAliases := func(r faultstore.Request) bool { return strings.Contains(r.Name, "aliases") }
	failAliases := func(r faultstore.Request) faultstore.Fault {
		if ofAliases(r) {
			return faultstore.Fail
		}
		return faultstore.None
	}

	failing.SetFaults(failAliases)
	replica.refuses("GET /aliases", "", 503, "cannot read the aliases")
	replica.refuses("GET /collections/live", "", 503, "cannot read the aliases")
	if _, err := replica.Backup(t.Context(), inBucket(store, "copy"), 1); err == nil {
		t.Error("a backup has gone without the aliases")
	}
	failing.SetFaults(nil)
	replica.expect("POST /collections/live/points/count", `{}`, `{"count":0}`)
	failing.SetFaults(failAliases)
	replica.refuses("POST /collections/live"+countNow, `{}`, 503, "cannot read the aliases")
	if testing.Short() {
		return
	}
	holdBack(t, failing, ofAliases) // which the replica waits for only so long
	replica.expect("POST /collections/live/points/count", `{}`, `{"count":0}`)
}

func TestABackupLeavesOthersIndexesAlone(t *testing.T) {
	f := filled(t, Options{})
	for _, to := range []segivf.Location{{Path: t.TempDir()}, inBucket(faultstore.New(), "all")} {
		index, err := to.Join("papers").Open(t.Context(), segivf.Options{Dim: 1})
		must(t, err)
		if _, err := f.Backup(t.Context(), to, 1); err == nil || !strings.Contains(err.Error(), "papers") {
			t.Errorf("a backup to %s: %v", to, err)
		}
		must(t, errors.Join(index.Upsert(t.Context(), segivf.Doc{ID: "a", Vector: []float32{1}}), index.Close()))
	}
}
