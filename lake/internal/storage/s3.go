package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/s3store"
)

// Addressing returns the properties that say where buckets are. None is a secret.
func Addressing(properties map[string]string) map[string]string {
	keys := []string{"s3.endpoint", "s3.region", "client.region", "s3.force-virtual-addressing", "s3.path-style-access"}
	found := maps.Clone(properties)
	maps.DeleteFunc(found, func(key, value string) bool { return value == "" || !slices.Contains(keys, key) })
	return found
}

// newS3 returns the store that Iceberg's properties describe.
func newS3(p map[string]string) (store iopath.Store, err error) {
	c := s3store.Config{
		Endpoint: p["s3.endpoint"], Region: cmp.Or(p["s3.region"], p["client.region"]),
		Key: p["s3.access-key-id"], Secret: p["s3.secret-access-key"], Token: p["s3.session-token"],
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
			return nil, fmt.Errorf(format, seconds)
		}
	}
	if proxy := p["s3.proxy-uri"]; proxy != "" {
		c.Proxy, err = url.Parse(proxy)
		if err != nil {
			return nil, errors.New("the property s3.proxy-uri is not a URL") // It may hold a password.
		}
	}
	return s3store.New(context.Background(), c)
}
