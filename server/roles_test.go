package server

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/segivf/segivf"
)

// hasRoles checks the last commit of the collection c.
func (f fixture) hasRoles(tenant, expiry string) {
	f.t.Helper()
	index, err := segivf.Open(filepath.Join(f.dir, "c"), segivf.Options{ReadOnly: true})
	must(f.t, err)
	if index.Tenant() != tenant || index.Expiry() != expiry {
		f.t.Errorf("the roles are %q and %q, want %q and %q", index.Tenant(), index.Expiry(), tenant, expiry)
	}
	must(f.t, index.Close())
}

func TestAnIndexMarksTheTenant(t *testing.T) {
	f := filled(t, Options{})
	mark := func(field, kind string, on bool) {
		f.ok("PUT C/index", fmt.Sprintf(`{"field_name":%q,"field_schema":{"type":%q,"is_tenant":%v}}`, field, kind, on))
	}
	mark("n", "integer", true)
	f.hasRoles("", "")
	mark("s", "keyword", true)
	mark(`u."a b"[]`, "uuid", true)
	f.hasRoles("$.s", "")
	f.refuses("GET C", "", 200, `"is_tenant":true`)
	f.expect("POST C/points/query", `{"query":[1,0],"filter":{"must":{"key":"s","match":{"value":"red fox"}}}}`,
		`{"points":[{"id":10,"version":0,"score":1.0}]}`)
	mark("s", "keyword", false)
	f.hasRoles(`$.u."a b"[]`, "")
	f.ok("DELETE C/index/u.%22a%20b%22[]", "")
	f.hasRoles("", "")
}

func TestPointsExpire(t *testing.T) {
	f := openAt(t, t.TempDir(), Options{})
	f.ok("PUT C", `{"vectors":{"size":1,"distance":"Dot"},"metadata":{"segivf_expiry":"m.until"}}`)
	f.hasRoles("", "$.m.until")
	f.ok("PUT C/index", `{"field_name":"m.until","field_schema":"keyword"}`)
	soon := time.Now().Add(300 * time.Millisecond).Format(time.RFC3339Nano)
	for id, until := range []string{`"2001-01-01T00:00:00Z"`, `1000`, `"` + soon + `"`, `"2999-01-01"`, `"never"`} {
		f.ok("PUT C/points", fmt.Sprintf(`{"points":[{"id":%d,"vector":[1],"payload":{"m":{"until":%s}}}]}`, id, until))
	}
	f.ok("GET C", "") // which remembers its counts
	for _, on := range []fixture{f, openAt(t, f.dir, Options{ReadOnly: true})} {
		eventually(t, "three expire", func() bool { return on.ok("POST C/points/count", `{}`) == `{"count":2}` })
		on.expect("POST C/points/scroll", `{"with_payload":false}`,
			`{"points":[{"id":3},{"id":4}],"next_page_offset":null}`)
		on.refuses("GET C/points/2", "", 404, "No point")
		on.refuses("GET C", "", 200, `"points":2`)
	}

	f.refuses("PATCH C", `{"metadata":{"segivf_expiry":7,"a":1}}`, 400, "metadata.segivf_expiry must be")
	f.refuses("PATCH C", `{"metadata":{"segivf_expiry":"a b"}}`, 400, "not a valid key")
	f.refuses("PUT /collections/d", `{"vectors":{"size":1,"distance":"Dot"},"metadata":{"segivf_expiry":[]}}`, 400,
		"segivf_expiry")
	f.expect("GET /collections", "", `{"collections":[{"name":"c"}]}`)
	f.refuses("GET C", "", 200, `"metadata":{"segivf_expiry":"m.until"}`)

	f.ok("PATCH C", `{"metadata":{"segivf_expiry":null}}`)
	f.hasRoles("", "")
	f.ok("PUT C/points", `{"points":[{"id":9,"vector":[1],"payload":{"m":{"until":1000}}}]}`)
	f.expect("POST C/points/count", `{}`, `{"count":3}`)
}

func TestTheSettingsDecideTheRolesThatTheyName(t *testing.T) {
	f := filled(t, Options{})
	f.ok("PATCH C", `{"metadata":{"segivf_expiry":"until"}}`)
	must(t, f.Close())
	index, err := segivf.Open(filepath.Join(f.dir, "c"), segivf.Options{Tenant: "s", Expiry: "absent"})
	must(t, err)
	must(t, index.Close())
	openAt(t, f.dir, Options{}).expect("POST C/points/count", `{}`, `{"count":3}`)
	f.hasRoles("s", "$.until")
}
