package iceberg

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
)

// restRequests opens a table through a catalog with this config, and returns the requests that it got.
func restRequests(t *testing.T, config string, properties map[string]string) (requests []string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		check(t, r.ParseForm())
		signature, _, _ := strings.Cut(r.Header.Get("Authorization"), ",")
		requests = append(requests, strings.Join(strings.Fields(fmt.Sprint(
			r.URL.EscapedPath(), " ", r.Form.Encode(), " ", signature, " ", r.Header.Get("X-Tenant"))), " "))
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodPost:
			fmt.Fprint(w, `{"access_token": "minted", "token_type": "bearer", "expires_in": 3600}`)
		case strings.HasSuffix(r.URL.Path, "/config"):
			fmt.Fprint(w, config)
		case r.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials":
			fmt.Fprintf(w, `{"metadata": `+awkward+"}", "/t", "none")
		}
	}))
	defer server.Close()
	tb, err := Open(t.Context(), Config{Table: "a.b c.t/1", Catalog: server.URL + "/api", Properties: properties})
	check(t, err)
	check(t, tb.Close())
	return requests
}

func TestTheCatalogsConfigShapesLaterRequests(t *testing.T) {
	got := restRequests(t,
		`{"defaults": {"prefix": "one/two", "token": "weak"}, "overrides": {"header.X-Tenant": "z"}}`,
		map[string]string{"token": "mine", "warehouse": "s3://w", "header.X-Tenant": "y"})
	want := []string{"/api/v1/config warehouse=s3%3A%2F%2Fw Bearer mine y",
		"/api/v1/one/two/namespaces/a%1Fb%20c/tables/t%2F1 Bearer mine z"}
	if !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}

func TestACredentialIsExchangedForAToken(t *testing.T) {
	got := restRequests(t, `{"overrides": {"namespace-separator": "%2E"}}`,
		map[string]string{"credential": "ann:se:same", "audience": "lake"})
	const token = "/api/v1/oauth/tokens audience=lake&client_id=ann&client_secret=se%3Asame" +
		"&grant_type=client_credentials&scope=catalog"
	want := []string{token, "/api/v1/config Bearer minted",
		token, "/api/v1/namespaces/a%2Eb%20c/tables/t%2F1 Bearer minted"}
	if !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}

func TestTheUsersSettingsOutrankTheCatalogsDefaults(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/mine":
			fmt.Fprint(w, `{"access_token": "minted"}`)
		case r.Header.Get("Authorization") != "Bearer minted":
			http.Error(w, `{"message": "who are you?"}`, http.StatusForbidden)
		case r.URL.Path == "/v1/config":
			fmt.Fprintf(w, `{"defaults": {"oauth2-server-uri": "http://%s/theirs", "s3.endpoint": "http://%[1]s/s3"}}`,
				r.Host)
		default:
			fmt.Fprintf(w, `{"metadata": `+awkward+"}", "/t", "none")
		}
	}))
	defer server.Close()
	c := Config{Table: "db.t", Catalog: server.URL}
	if _, err := Open(t.Context(), c); !strings.HasSuffix(fmt.Sprint(err), "403 Forbidden: who are you?") {
		t.Errorf("a gateway's refusal: %v", err)
	}

	c.Properties = map[string]string{
		"credential": "secret", "rest.authorization-url": server.URL + "/mine", "header.Authorization": "Basic YTpi",
	}
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	for variable, want := range map[string]string{"": server.URL + "/s3", server.URL: server.URL} {
		t.Setenv("AWS_ENDPOINT_URL", variable)
		tb, err := Open(t.Context(), c)
		check(t, err)
		check(t, tb.Close())
		if got := tb.Info().Files.Addressing["s3.endpoint"]; got != want {
			t.Errorf("AWS_ENDPOINT_URL=%s: the catalog adds the endpoint %q", variable, got)
		}
	}

	c.Table = "db."
	if _, err := Open(t.Context(), c); !strings.Contains(fmt.Sprint(err), "empty part") {
		t.Errorf("a table with no name: %v", err)
	}
}

func TestRequestsAreSignedForAWS(t *testing.T) {
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_PROFILE": ""} {
		t.Setenv(name, value)
	}
	got := restRequests(t, "{}",
		map[string]string{"rest.sigv4-enabled": "True", "rest.signing-region": "mars-1", "rest.signing-name": "glue"})
	unsigned := func(request string) bool {
		return !strings.Contains(request, " AWS4-HMAC-SHA256 Credential=key/") ||
			!strings.HasSuffix(request, "/mars-1/glue/aws4_request")
	}
	if len(got) != 2 || slices.ContainsFunc(got, unsigned) {
		t.Errorf("%q", got)
	}
}
