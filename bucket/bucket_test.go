package bucket_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bucket"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/test/apicheck"
	"github.com/segivf/segivf/test/s3test"
)

func TestAddresses(t *testing.T) {
	s3test.Setenv(t, "http://127.0.0.1:1") // which is never asked
	for address, want := range map[string]string{
		"s3://bucket/a b/é%20/": "s3://bucket/a b/é%20", "S3://bucket": "s3://bucket", "./s3:/x": "./s3:/x", "s3": "s3",
	} {
		at, err := bucket.Locate(t.Context(), address)
		if err != nil || at.String() != want || (hidden.Of(&at).Store != nil) != strings.HasPrefix(want, "s3://") {
			t.Errorf("%q is %v, %v", address, at, err)
		}
	}
	for _, address := range []string{
		"s3://", "s3:///x", "s3:/bucket/x", "s3://bucket//x", "s3://bucket/../x", "s3://key:hunter2@bucket/x",
		"s3://bucket/x?secret=hunter2", "gs://key:hunter2@bucket/x", "s3://fast--usw2-az1--x-s3/x",
	} {
		_, err := bucket.Locate(t.Context(), address)
		if !errors.Is(err, segivf.ErrInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestAPIIsKept(t *testing.T) { apicheck.Keep(t, "testdata/api.txt", apicheck.API(t, ".")) }
