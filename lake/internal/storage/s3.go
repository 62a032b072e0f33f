package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/s3store"
)

const keyProperty, secretProperty, tokenProperty = "s3.access-key-id", "s3.secret-access-key", "s3.session-token"

// Addressing returns the properties that a catalog may add to the user's: where buckets are, and its grants.
func Addressing(properties map[string]string) map[string]string {
	keys := []string{"s3.endpoint", "s3.region", "client.region", "s3.force-virtual-addressing", "s3.path-style-access",
		grantsProperty}
	found := map[string]string{}
	for _, key := range keys {
		if value := properties[key]; value != "" {
			found[key] = value
		}
	}
	return found
}

// signer tells apart the S3 clients that different URIs need.
type signer struct {
	prefix          string
	vended, inStore bool
}

// s3 returns the store for bucket/key. It is made on first use, so that local tables need no AWS settings.
func (c *Client) s3(name string) (iopath.Store, error) {
	uri := "s3://" + name
	grant, vended := c.Grants.find(uri)
	key := signer{grant.Prefix, vended, vended && strings.HasPrefix(uri+"/", c.Grants.Store+"/")}
	open, _ := c.stores.LoadOrStore(key, sync.OnceValues(func() (iopath.Store, error) {
		properties := Addressing(grant.Config)
		for name, value := range c.properties {
			if properties[name] == "" || key.inStore {
				properties[name] = value
			}
		}
		config, err := s3Config(properties)
		if err != nil {
			return nil, err
		}
		if vended {
			config.Credentials = c.Grants.provider(key.prefix, key.inStore)
		}
		return s3store.New(context.Background(), config)
	}))
	return open.(func() (iopath.Store, error))()
}

// s3Config reads Iceberg's properties.
func s3Config(p map[string]string) (c s3store.Config, err error) {
	c = s3store.Config{
		Endpoint: p["s3.endpoint"], Region: cmp.Or(p["s3.region"], p["client.region"]),
		Key: p[keyProperty], Secret: p[secretProperty], Token: p[tokenProperty],
	}
	// PyIceberg has the first property, and Java's client the second.
	switch virtual, pathStyle := p["s3.force-virtual-addressing"], p["s3.path-style-access"]; {
	case virtual != "":
		c.PathStyle = new(!strings.EqualFold(virtual, "true"))
	case pathStyle != "":
		c.PathStyle = new(strings.EqualFold(pathStyle, "true"))
	}
	if seconds := p["s3.request-timeout"]; seconds != "" {
		c.Silence, err = time.ParseDuration(seconds + "s")
		if err != nil || c.Silence <= 0 {
			const format = "the property s3.request-timeout is %q, and not a number of seconds above 0"
			return c, fmt.Errorf(format, seconds)
		}
	}
	if proxy := p["s3.proxy-uri"]; proxy != "" {
		c.Proxy, err = url.Parse(proxy)
		if err != nil {
			return c, errors.New("the property s3.proxy-uri is not a URL") // It may hold a password.
		}
	}
	return c, nil
}
