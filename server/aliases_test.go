package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	changeAlias = "POST /collections/aliases"
	twoDots     = `{"vectors":{"size":2,"distance":"Dot"}}`
)

func aliasActions(actions ...string) string {
	return `{"actions":[` + strings.Join(actions, ",") + `]}`
}

func makeAlias(alias, collection string) string {
	return fmt.Sprintf(`{"create_alias":{"alias_name":%q,"collection_name":%q}}`, alias, collection)
}

func dropAlias(alias string) string { return fmt.Sprintf(`{"delete_alias":{"alias_name":%q}}`, alias) }

func renameAlias(from, to string) string {
	return fmt.Sprintf(`{"rename_alias":{"old_alias_name":%q,"new_alias_name":%q}}`, from, to)
}

// aliasesAre takes each alias, in order, with its collection after it.
func (f fixture) aliasesAre(route string, want ...string) {
	f.t.Helper()
	var reply struct{ Aliases []map[string]string }
	f.into(&reply, route, "")
	var got []string
	for _, a := range reply.Aliases {
		got = append(got, a["alias_name"], a["collection_name"])
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Errorf("%s: got %q, want %q", route, got, want)
	}
}

func TestAnAliasStandsForItsCollection(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PUT /collections/d", twoDots)
	f.ok(changeAlias, aliasActions(makeAlias("x", "c"), renameAlias("x", "Live one"), makeAlias("b", "d")))
	const live = "/collections/Live%20one"
	f.ok("POST "+live+"/points/delete", `{"points":[2]}`)
	f.expect("POST C/points/count", `{}`, `{"count":2}`)
	f.expect("GET "+live+"/exists", "", `{"exists":true}`)
	f.expect("GET /collections", "", `{"collections":[{"name":"c"},{"name":"d"}]}`)
	f.refuses("PUT "+live, twoDots, 400, "already exists")
	f.expect("DELETE "+live, "", "false")

	must(t, f.Close())
	f = openAt(t, f.dir, Options{})
	f.aliasesAre("GET /aliases", "Live one", "c", "b", "d")
	f.aliasesAre("GET C/aliases", "Live one", "c")
	f.ok("DELETE C", "")
	f.ok("PUT C", twoDots)
	f.aliasesAre("GET /aliases", "b", "d")
	f.refuses("GET "+live, "", 404, "Live one")
}

func TestAliasesChangeWholeOrNotAtAll(t *testing.T) {
	f := filled(t, Options{})
	f.ok(changeAlias, aliasActions(makeAlias("a", "c"), dropAlias("never")))
	for _, c := range []struct {
		action string
		status int
		cause  string
	}{
		{makeAlias("c", "c"), 409, "already exists"},
		{renameAlias("b", "c"), 409, "already exists"},
		{makeAlias("x", "absent"), 404, "absent"},
		{makeAlias("x", "b"), 404, "action 2"},
		{renameAlias("a", "x"), 404, "Alias `a`"},
		{makeAlias("../x", "c"), 422, "can't name"},
		{makeAlias("", "c"), 422, "needs a name"},
		{`{}`, 400, "create_alias"},
	} {
		f.refuses(changeAlias, aliasActions(dropAlias("a"), makeAlias("b", "c"), c.action), c.status, c.cause)
	}
	f.aliasesAre("GET /aliases", "a", "c")
}

func TestReindexingBehindAnAliasFailsNoRequest(t *testing.T) {
	f := filled(t, Options{})
	f.ok(changeAlias, aliasActions(makeAlias("live", "c")))
	replica := openAt(t, f.dir, Options{ReadOnly: true, RefreshInterval: time.Millisecond})
	var done atomic.Bool
	var readers sync.WaitGroup
	for _, server := range []fixture{f, replica} {
		readers.Go(func() {
			for ; !done.Load() && !t.Failed(); time.Sleep(50 * time.Microsecond) {
				server.ok("POST /collections/live/points/count", `{}`)
			}
		})
	}
	old := "c"
	for i := range 10 {
		next := fmt.Sprint("v", i)
		f.ok("PUT /collections/"+next, twoDots)
		f.ok(changeAlias, aliasActions(dropAlias("live"), makeAlias("live", next)))
		f.ok("DELETE /collections/"+old, "")
		old = next
	}
	done.Store(true)
	readers.Wait()
	eventually(t, "the replica follows", func() bool { return strings.Contains(replica.ok("GET /aliases", ""), old) })
	replica.refuses(changeAlias, aliasActions(dropAlias("live")), 403, "read-only")
}

func TestDamagedAliasesStopTheStart(t *testing.T) {
	f := filled(t, Options{})
	f.ok(changeAlias, aliasActions(makeAlias("a", "c")))
	must(t, f.Close())
	file := filepath.Join(f.dir, ".segivf", "aliases.json")
	must(t, os.Truncate(file, 10))
	if _, err := Open(f.dir, Options{}); err == nil || !strings.Contains(err.Error(), "aliases.json") {
		t.Error(err)
	}
	must(t, os.Remove(file))
	openAt(t, f.dir, Options{}).aliasesAre("GET /aliases")
}
