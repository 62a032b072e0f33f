package storage

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

func grant(prefix, key string, life time.Duration) Grant {
	return Grant{Prefix: prefix, Config: map[string]string{
		keyProperty: key, secretProperty: "secret", tokenProperty: key + "-token",
		"s3.session-token-expires-at-ms": strconv.FormatInt(time.Now().Add(life).UnixMilli(), 10),
	}}
}

// signers returns an S3 server's properties, and a function that says which key a client writes a URI with.
func signers(t *testing.T) (map[string]string, func(*Client, string) string) {
	var last atomic.Value
	properties := serveS3(t, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		key := regexp.MustCompile(`Credential=(\w+)`).FindStringSubmatch(r.Header.Get("Authorization"))[1]
		if token := r.Header.Get("X-Amz-Security-Token"); key != "key" && token != key+"-token" {
			t.Errorf("the key %s came with the token %q", key, token)
		}
		last.Store(key)
		return false
	})
	return properties, func(c *Client, uri string) string {
		if err := c.Put(t.Context(), uri, strings.NewReader("x")); err != nil {
			return err.Error()
		}
		return last.Load().(string)
	}
}

func TestTheLongestGrantSignsAndTheStoreKeepsTheUsersKeys(t *testing.T) {
	properties, signer := signers(t)
	maps.Copy(properties, GrantProperties(UsableGrants([]Grant{
		grant("s3://lake/db", "schema", time.Hour), grant("s3a://lake/db/docs", "table", time.Hour),
		{Prefix: "s3://lake/db/docs/data", Config: map[string]string{"gcs.oauth2.token": "other"}},
	})))
	c := NewVended(properties, "s3://lake/db/docs-index", nil)
	for uri, want := range map[string]string{
		"s3://lake/db/docs/data/a": "table", "s3a://lake/db/other/a": "schema",
		"s3://lake/elsewhere": "key", "s3://lake/db/docs-index/shard": "key",
	} {
		if got := signer(c, uri); got != want {
			t.Errorf("%s: %s, not %s", uri, got, want)
		}
	}

	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	properties = c.Addressing
	c = NewVended(properties, "s3://lake/db/docs-index", nil)
	if got := signer(c, "s3://lake/db/docs-index/shard"); got != "table" {
		t.Errorf("a user without keys: %s", got)
	}
}

func TestAGrantIsRenewedBeforeItExpires(t *testing.T) {
	properties, signer := signers(t)
	var next []Grant
	away, asked := errors.New("the catalog is away"), 0
	c := NewVended(properties, "/store", func(context.Context) ([]Grant, error) {
		asked++
		if next == nil {
			return nil, away
		}
		return next, nil
	})
	const uri = "s3://lake/docs/a"

	c.Grants.Set([]Grant{grant("s3", "ending", renewalMargin/2)})
	if got := signer(c, uri); got != "ending" || asked == 0 {
		t.Errorf("a key that still holds, with the catalog away: %s after %d renewals", got, asked)
	}
	c.Grants.Set([]Grant{grant("s3", "ended", -time.Second)})
	if got := signer(c, uri); !strings.Contains(got, away.Error()) {
		t.Errorf("a key that has expired, with the catalog away: %s", got)
	}
	next, asked = []Grant{grant("s3", "fresh", time.Hour)}, 0
	if first, second := signer(c, uri), signer(c, uri); first != "fresh" || second != "fresh" || asked != 1 {
		t.Errorf("%s and %s, after %d renewals", first, second, asked)
	}
}

func TestWhenTheCatalogIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vended, asked := grant("s3", "same", time.Hour), 0
		renew := func(context.Context) ([]Grant, error) {
			asked++
			return UsableGrants([]Grant{vended}), nil
		}
		// A task starts some time after its grant was vended, and signs many requests.
		expect := func(what string, after time.Duration, want int) {
			properties := GrantProperties(UsableGrants([]Grant{vended}))
			time.Sleep(after)
			asked = 0
			grants := NewVended(properties, "/store", renew).Grants
			for range 100 {
				if _, err := grants.credentials(t.Context(), "s3"); err != nil {
					t.Fatal(err)
				}
			}
			if asked != want {
				t.Errorf("%s: %d renewals, not %d", what, asked, want)
			}
		}
		expect("keys that are vended again as they end", time.Hour-renewalMargin/2, 1)
		delete(vended.Config, "s3.session-token-expires-at-ms")
		expect("new keys with no expiry", time.Minute, 0)
		expect("old keys with no expiry", time.Hour, 1)
		delete(vended.Config, tokenProperty)
		expect("permanent keys", time.Hour, 0)
	})
}

func TestASilentCatalogHoldsUpOnlyTheRequestsThatNeedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, asked := make(chan struct{}), 0
		grants := &Grants{Renew: func(ctx context.Context) ([]Grant, error) {
			asked++
			<-answer
			return []Grant{grant("s3", "fresh", time.Hour)}, ctx.Err()
		}}
		grants.Set([]Grant{grant("s3", "old", renewalMargin)})
		key := func() string {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			keys, err := grants.credentials(ctx, "s3")
			if err != nil {
				return err.Error()
			}
			return keys.AccessKeyID
		}
		if first, second := key(), key(); first != "old" || second != "old" {
			t.Errorf("keys that still hold: %s and %s", first, second)
		}
		time.Sleep(renewalMargin)
		if got := key(); got != context.DeadlineExceeded.Error() {
			t.Errorf("keys that have ended: %s", got)
		}
		close(answer)
		synctest.Wait()
		if got := key(); got != "fresh" || asked != 1 {
			t.Errorf("once the catalog has answered: %s after %d renewals", got, asked)
		}
	})
}

func TestTheUsersKeysAreTakenOnceTheyTurnUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var looks atomic.Int32
		own := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			time.Sleep(time.Second)
			if looks.Add(1) == 1 {
				return aws.Credentials{}, errors.New("the source is away")
			}
			return aws.Credentials{AccessKeyID: "own"}, nil
		})
		grants := &Grants{held: []Grant{grant("s3", "vended", time.Hour)}}
		provider := grants.provider("s3", true)(own)
		for i, want := range []string{"vended", "vended", "vended", "own"} {
			if keys, err := provider.Retrieve(t.Context()); keys.AccessKeyID != want {
				t.Errorf("request %d: %q, %v", i, keys.AccessKeyID, err)
			}
			time.Sleep(lookPause * 2 / 3)
		}
	})
}
