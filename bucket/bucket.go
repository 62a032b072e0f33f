// Package bucket keeps segivf's indexes in S3, or in a store that speaks its protocol. It is apart from package segivf
// so that only the programs that want the AWS SDK compile it.
//
// The endpoint, the region and the credentials come from the SDK's usual variables and files, such as
// AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_PROFILE.
package bucket

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/s3store"
)

const scheme = "s3://"

// A commit waits for its request, so one that has stalled or failed is soon made again. Shorter times would give up
// on a store that is only busy.
const (
	silence = 10 * time.Second
	backoff = 250 * time.Millisecond
)

// Open is segivf.Open for an address, which is s3://BUCKET/FOLDER or the path of a directory.
func Open(ctx context.Context, address string, o segivf.Options) (*segivf.Index, error) {
	location, err := Locate(ctx, address)
	if err != nil {
		return nil, err
	}
	return location.Open(ctx, o)
}

var bucketName = regexp.MustCompile(`^[\w.-]+$`)

// Locate returns the location of an address, which is as for Open. Nothing in it is percent-encoded. Locate makes no
// request. The locations that Join derives share its connections.
func Locate(ctx context.Context, address string) (segivf.Location, error) {
	if !s3store.IsAddress(address) {
		if iopath.CheckPath(address) != nil {
			other, _, _ := strings.Cut(address, ":") // the rest may hold a password
			const format = "%[1]s://... is a URL, and only s3:// or a local path works here " +
				"(for a folder of that name, write ./%[1]s:)"
			return segivf.Location{}, errs.Invalid(format, strings.TrimSpace(other))
		}
		return segivf.Location{Path: address}, nil
	}
	path, slashes := strings.CutPrefix(address[len("s3:"):], "//")
	path = strings.TrimRight(path, "/")
	names := strings.Split(path, "/")
	odd := func(name string) bool {
		return name == "" || name == "." || name == ".." || strings.Contains(name, "?")
	}
	if !slashes || !bucketName.MatchString(names[0]) || slices.ContainsFunc(names, odd) {
		return segivf.Location{}, errs.Invalid("an S3 address is written s3://BUCKET/FOLDER; keys go in AWS_ variables")
	}
	if strings.HasSuffix(names[0], "--x-s3") {
		return segivf.Location{}, errs.Invalid("%s is a directory bucket, whose listings are not in order", names[0])
	}
	store, err := s3store.New(ctx, s3store.Config{Silence: silence, Backoff: backoff})
	if err != nil {
		return segivf.Location{}, err
	}
	at := segivf.Location{Path: path}
	hidden.Of(&at).Store, hidden.Of(&at).Scheme = store, scheme
	return at, nil
}
