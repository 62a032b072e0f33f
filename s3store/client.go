package s3store

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

// Config overrules the AWS SDK's environment variables and files. Every field may be left zero.
type Config struct {
	Endpoint, Region   string
	Key, Secret, Token string
	// Credentials, if set, is given the source of keys that would be used, and returns another.
	Credentials func(aws.CredentialsProvider) aws.CredentialsProvider
	// PathStyle puts the bucket in a request's path, and not in its host. The default is to do so with an endpoint.
	PathStyle *bool
	Proxy     *url.URL
	// Silence is how long a connection may move no byte before its request is tried again.
	Silence time.Duration
	// Backoff bounds the pause before a failed request is tried again.
	Backoff time.Duration
	// PartSize is the size of an upload's parts. An object of more than two is sent in parts.
	PartSize int64
}

const (
	// defaultSilence is the socket time-out of AWS's SDK for Java.
	defaultSilence = 30 * time.Second
	// defaultPartSize trades the number of requests against what a failed one has to send again.
	defaultPartSize = 32 << 20
	// idleConnections lets a round of parallel ranges use the connections of the round before.
	idleConnections = 128
)

// New returns a store. It makes no request.
func New(ctx context.Context, c Config) (*Store, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(c.client()), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, err
	}
	s := &Store{partSize: cmp.Or(c.PartSize, defaultPartSize), meter: new(meter)}
	s.client = s3.NewFromConfig(settings, c.apply, func(o *s3.Options) {
		s.meter.client, o.HTTPClient = o.HTTPClient, s.meter
	})
	if endpoint := s.client.Options().BaseEndpoint; endpoint != nil {
		// The SDK's own complaint would repeat a password.
		if u, err := url.Parse(*endpoint); err != nil || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("the S3 endpoint must be written https://HOST or http://HOST:PORT, with no password")
		}
	}
	return s, nil
}

func (c Config) apply(o *s3.Options) {
	o.Region = cmp.Or(c.Region, o.Region, "us-east-1")
	if c.Endpoint != "" {
		o.BaseEndpoint = &c.Endpoint
	}
	if c.Key != "" {
		o.Credentials = credentials.NewStaticCredentialsProvider(c.Key, c.Secret, c.Token)
	} else if o.Credentials != nil {
		o.Credentials = discreet{o.Credentials}
	}
	if c.Credentials != nil {
		o.Credentials = c.Credentials(o.Credentials)
	}
	o.UsePathStyle = *cmp.Or(c.PathStyle, new(o.BaseEndpoint != nil))
	if c.Backoff > 0 {
		o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, c.Backoff)
	}
	o.ContinueHeaderThresholdBytes = -1 // asking for leave to send a body costs a round trip
	// Many S3 servers refuse the SDK's trailing checksums. Puts have a Content-MD5, and the files carry their own.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
}

// discreet withholds a provider's error, which may quote what a credential process has printed.
type discreet struct{ aws.CredentialsProvider }

func (d discreet) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := d.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		return found, cmp.Or(ctx.Err(), errNoCredentials)
	}
	return found, nil
}

func (c Config) client() *awshttp.BuildableClient {
	// The SDK's own time-out is for reads alone, so it would end a long upload.
	return awshttp.NewBuildableClient().WithReadTimeout(0).WithTransportOptions(func(t *http.Transport) {
		if c.Proxy != nil {
			t.Proxy = http.ProxyURL(c.Proxy)
		}
		t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
		dial := t.DialContext
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, cmp.Or(c.Silence, defaultSilence)}, nil
		}
	})
}

// watchedConn times out once no byte has moved, in either direction, for a while.
type watchedConn struct {
	net.Conn
	silence time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence)) // If the connection is closed, Read says so.
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence)) // As in Read.
	return c.Conn.Write(p)
}
