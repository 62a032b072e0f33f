package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/segivf/segivf/server/internal/service"
)

const wrongKey = "missing or wrong API key: send it as the api-key header or a bearer token"

// guarded lets through requests that have a key, if the route needs one. On a server
// without a key, it lets through those that no web page could have forged.
func (s *Server) guarded(needsKey bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if !s.hasKeys() {
			if reason := s.forgeable(r); reason != "" {
				http.Error(w, reason, http.StatusForbidden)
				return
			}
		} else if needsKey && !s.hasKey(r.Header) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, wrongKey, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) hasKeys() bool { return s.options.APIKey != "" || s.options.ReadOnlyAPIKey != "" }

// hasKey reports whether a header has either key.
func (s *Server) hasKey(header http.Header) bool {
	return carries(header, s.options.APIKey) || carries(header, s.options.ReadOnlyAPIKey)
}

// mayWrite says why a request with this header can change nothing, if it can't. The table of routes says which
// requests are changes, for every protocol.
func (s *Server) mayWrite(header http.Header) error {
	if s.hasKeys() && !carries(header, s.options.APIKey) {
		return service.Forbidden.Errorf("Forbidden: this API key is read-only")
	}
	return s.service.Writable()
}

// carries reports whether a header has the key. None has an empty one.
func carries(header http.Header, key string) bool {
	// Digests have one length, so the comparison doesn't give away the key's.
	want := sha256.Sum256([]byte(key))
	isKey := func(text string) bool {
		got := sha256.Sum256([]byte(text))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	return key != "" && (isKey(header.Get("Api-Key")) || isKey(bearerToken(header)))
}

func bearerToken(header http.Header) string {
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// forgeable says why r may have come from another site's page, or returns "". A page that
// points its own DNS name at this server sends no foreign Origin, but that name is its Host.
func (s *Server) forgeable(r *http.Request) string {
	host := (&url.URL{Host: r.Host}).Hostname()
	named := func(name string) bool { return strings.EqualFold(name, host) }
	_, err := netip.ParseAddr(host)
	if err != nil && !named("localhost") && !slices.ContainsFunc(s.options.Hosts, named) {
		return fmt.Sprintf("a server without an API key refuses the Host %.100q: set a key, or allow that host", r.Host)
	}
	origin := r.Header.Get("Origin")
	if origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host {
		return fmt.Sprintf("a server without an API key refuses the Origin %.100q", origin)
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return "a server without an API key refuses requests from other sites"
	}
	return ""
}
