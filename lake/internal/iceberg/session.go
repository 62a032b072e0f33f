package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// restTimeout ends a request to a catalog that has gone silent. It lies well
// above the minute after which proxies usually give up.
const restTimeout = 2 * time.Minute

const tokenAddressProperty = "oauth2-server-uri"

// A session makes requests of a REST catalog, with the headers, token and signature that its properties ask for.
type session struct {
	base       *url.URL
	properties map[string]string
	transport  *http.Transport
	// tokens and aws are nil if they aren't used.
	tokens oauth2.TokenSource
	aws    *aws.Config
}

func newSession(ctx context.Context, address string, p map[string]string) (*session, error) {
	base, err := url.Parse(address)
	if err != nil {
		// The parser's own words may quote a password.
		return nil, errors.New("write it http(s)://HOST:PORT/PATH, with each part percent-encoded")
	}
	s := &session{base: base.JoinPath("v1"), properties: p, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: strings.EqualFold(p["rest.tls.skip-verify"], "true")},
	}}
	if strings.EqualFold(p["rest.sigv4-enabled"], "true") {
		settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(p["rest.signing-region"]))
		if err != nil {
			return nil, err
		}
		s.aws = &settings
	}
	if p["token"] != "" {
		s.tokens = oauth2.StaticTokenSource(&oauth2.Token{AccessToken: p["token"]})
	} else if p["credential"] != "" {
		s.tokens = s.clientCredentials()
	}
	return s, nil
}

// clientCredentials returns tokens for the property credential, which is ID:SECRET or only a secret.
func (s *session) clientCredentials() oauth2.TokenSource {
	p := s.properties
	c := clientcredentials.Config{
		TokenURL:     cmp.Or(p[tokenAddressProperty], s.base.JoinPath("oauth/tokens").String()),
		ClientSecret: p["credential"], Scopes: []string{cmp.Or(p["scope"], "catalog")},
		AuthStyle: oauth2.AuthStyleInParams, EndpointParams: url.Values{},
	}
	if id, secret, ok := strings.Cut(p["credential"], ":"); ok {
		c.ClientID, c.ClientSecret = id, secret
	}
	for _, name := range []string{"audience", "resource"} {
		if p[name] != "" {
			c.EndpointParams.Set(name, p[name])
		}
	}
	client := &http.Client{Transport: s, Timeout: restTimeout}
	return c.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, client))
}

// Close drops the connections.
func (s *session) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

// RoundTrip adds the headers and the signature, which a request for a token needs too.
func (s *session) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	own := request.Header
	request.Header = http.Header{"X-Iceberg-Access-Delegation": {"vended-credentials"}}
	for key, value := range s.properties {
		if name, ok := strings.CutPrefix(key, "header."); ok {
			request.Header.Set(name, value)
		}
	}
	maps.Copy(request.Header, own) // Its content type and its token stand.
	if s.aws != nil {
		if err := s.sign(request); err != nil {
			return nil, err
		}
	}
	return s.transport.RoundTrip(request)
}

func (s *session) sign(request *http.Request) error {
	digest := sha256.New()
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			return err
		}
		if _, err := io.Copy(digest, body); err != nil {
			return err
		}
	}
	keys, err := s.aws.Credentials.Retrieve(request.Context())
	if err != nil {
		return err
	}
	sum, service := hex.EncodeToString(digest.Sum(nil)), cmp.Or(s.properties["rest.signing-name"], "execute-api")
	request.Header.Set("X-Amz-Content-Sha256", sum)
	return v4.NewSigner().SignHTTP(request.Context(), keys, request, sum, service, s.aws.Region, time.Now())
}

// call sends body as JSON, unless it is nil, and decodes the reply.
func (s *session) call(ctx context.Context, method string, address *url.URL, body, reply any) error {
	var text bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&text).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), &text)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if s.tokens != nil {
		token, err := s.tokens.Token()
		if err != nil {
			return err
		}
		token.SetAuthHeader(request)
	}
	response, err := (&http.Client{Transport: s, Timeout: restTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(reply)
	}
	refusal := &restError{status: response.StatusCode}
	_ = json.NewDecoder(response.Body).Decode(refusal) // A proxy's refusal has only its status.
	return refusal
}

// restError is a reply whose status isn't 200.
type restError struct {
	status int
	Body   struct{ Type, Message string } `json:"error"`
	// A gateway, such as AWS's, gives only this.
	Message string
}

func (e *restError) Error() string {
	text := fmt.Sprintf("the catalog answered %d %s", e.status, http.StatusText(e.status))
	for _, part := range []string{e.Body.Type, e.Body.Message, e.Message} {
		if part != "" {
			text += ": " + part
		}
	}
	return text
}
