package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/singleflight"
)

// A Grant is the S3 keys that a REST catalog vends for the URIs that start with
// its prefix. It has the form of the protocol's StorageCredential.
type Grant struct {
	Prefix string            `json:"prefix"`
	Config map[string]string `json:"config"`
	// Received isn't the protocol's. It travels with the grant, which a long job's last tasks get late.
	Received time.Time `json:"received"`
}

const (
	// grantsProperty carries a list of grants, as JSON, to a process that hasn't asked the catalog.
	grantsProperty = "segivf.grants"
	// renewalMargin is how long before its end a grant is renewed. It allows for
	// slow clocks and requests, and is far below the 15 minutes that AWS gives at least.
	renewalMargin = 2 * time.Minute
	// safeLife is how long keys must still hold for a request to go ahead while they are being renewed.
	safeLife = renewalMargin / 2
	// unstatedLife is how long temporary keys that give no expiry are used before they are renewed. It is below
	// those 15 minutes too.
	unstatedLife = 10 * time.Minute
	// renewalPause is the least time between renewals of keys that still hold. A catalog may be away, or
	// vend the same keys again, and every request to S3 would otherwise wait for it.
	renewalPause = 15 * time.Second
	// lookPause is the time between looks for the user's own keys, until they are found.
	lookPause = time.Minute
)

// GrantProperties returns the properties that give a new client these grants.
func GrantProperties(list []Grant) map[string]string {
	if len(list) == 0 {
		return nil
	}
	text, _ := json.Marshal(list) // Strings always encode.
	return map[string]string{grantsProperty: string(text)}
}

// UsableGrants returns those of a catalog's reply that have S3 keys, with each prefix spelled as Canonical would.
func UsableGrants(list []Grant) (usable []Grant) {
	for _, g := range list {
		if g.Config[keyProperty] == "" {
			continue
		}
		if name, remote, _ := parse(g.Prefix); remote {
			g.Prefix = "s3://" + name
		}
		g.Received = time.Now()
		usable = append(usable, g)
	}
	return usable
}

func (g Grant) credentials() aws.Credentials {
	ends, err := strconv.ParseInt(g.Config["s3.session-token-expires-at-ms"], 10, 64)
	return aws.Credentials{
		AccessKeyID: g.Config[keyProperty], SecretAccessKey: g.Config[secretProperty],
		SessionToken: g.Config[tokenProperty], CanExpire: err == nil && ends > 0, Expires: time.UnixMilli(ends),
	}
}

// Grants are the keys that a client has been vended.
type Grants struct {
	// Store is the canonical folder of the indexes. A catalog's keys are meant
	// for the table, so they serve there only if the user has none.
	Store string
	// Renew asks the catalog again. It must time out by itself.
	Renew func(context.Context) ([]Grant, error)

	renewals singleflight.Group

	mutex sync.Mutex
	held  []Grant
	// asked is when Renew last returned.
	asked time.Time
}

// Set replaces the grants with newer ones.
func (g *Grants) Set(list []Grant) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.held = list
}

// find returns the grant with the longest prefix of a URI.
func (g *Grants) find(uri string) (best Grant, found bool) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, grant := range g.held {
		if strings.HasPrefix(uri, grant.Prefix) && (!found || len(grant.Prefix) > len(best.Prefix)) {
			best, found = grant, true
		}
	}
	return best, found
}

// due reports whether it is time to renew a grant.
func (g *Grants) due(grant Grant) bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	keys := grant.credentials()
	switch {
	case keys.Expired():
		return true
	case time.Since(g.asked) < renewalPause:
		return false
	case keys.CanExpire:
		return time.Until(keys.Expires) <= renewalMargin
	}
	return keys.SessionToken != "" && time.Since(grant.Received) > unstatedLife
}

func (g *Grants) renew(ctx context.Context) error {
	renewed, err := g.Renew(ctx)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.asked = time.Now()
	if err == nil {
		g.held = renewed
	}
	return err
}

// credentials returns the keys for a prefix. Requests share a renewal, and wait for it only if their keys may end.
func (g *Grants) credentials(ctx context.Context, prefix string) (aws.Credentials, error) {
	grant, found := g.find(prefix)
	keys := grant.credentials()
	if found && !g.due(grant) {
		return keys, nil
	}
	renewal := g.renewals.DoChan("", func() (any, error) { return nil, g.renew(context.WithoutCancel(ctx)) })
	if keys.CanExpire && time.Until(keys.Expires) > safeLife {
		return keys, nil
	}
	var err error
	select {
	case result := <-renewal:
		err = result.Err
	case <-ctx.Done():
		return aws.Credentials{}, ctx.Err()
	}
	if err != nil && found && !keys.Expired() {
		return keys, nil
	}
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("renew the catalog's keys: %w", err)
	}
	if grant, found := g.find(prefix); found {
		return grant.credentials(), nil
	}
	return aws.Credentials{}, fmt.Errorf("the catalog has stopped vending keys for %q", prefix)
}

// provider returns what signs the requests under a prefix, given the user's own source of keys.
func (g *Grants) provider(prefix string, preferOwn bool) func(aws.CredentialsProvider) aws.CredentialsProvider {
	return func(own aws.CredentialsProvider) aws.CredentialsProvider {
		hasOwn := hasKeys(own)
		return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			if preferOwn && own != nil && hasOwn() {
				return own.Retrieve(ctx)
			}
			return g.credentials(ctx, prefix)
		})
	}
}

// hasKeys returns a test of whether a source has ever given keys. Looking for keys that aren't there can take
// seconds, so only the first look is waited for. The source may have been away, so there are others.
func hasKeys(source aws.CredentialsProvider) func() bool {
	var first sync.Once
	var found atomic.Bool
	var next atomic.Pointer[time.Time] // nil during a look
	look := func() {
		_, err := source.Retrieve(context.Background())
		found.Store(err == nil)
		next.Store(new(time.Now().Add(lookPause)))
	}
	return func() bool {
		first.Do(look)
		if at := next.Load(); at != nil && !found.Load() && time.Now().After(*at) && next.CompareAndSwap(at, nil) {
			go look()
		}
		return found.Load()
	}
}
