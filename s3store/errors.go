package s3store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
)

// failure is one line, which matches an error that it doesn't quote.
type failure struct {
	text    string
	meaning error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.meaning }

var (
	// errBusy is S3's 409. It says nothing about whether the object exists.
	errBusy = errors.New("another request was changing the object")
	// errPastEnd is S3's 416, for a range that starts at the object's end or after it.
	errPastEnd = errors.New("the object is shorter than it was")

	errNoCredentials error = &failure{
		"found no working AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
		fs.ErrPermission,
	}
)

// word matches what may be repeated of a server's answer. Its messages may quote a key or a token.
var word = regexp.MustCompile(`^[\w .-]{1,64}$`)

// explained turns the SDK's error into one line, and lets errors.Is see its meaning.
func explained(err error) error {
	for _, plain := range []error{nil, errNoCredentials, context.Canceled} {
		if errors.Is(err, plain) {
			return plain
		}
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the store did not answer: %w", e.Err)
	}
	e, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || e.HTTPStatusCode() < http.StatusMultipleChoices {
		return err
	}
	status, code := e.HTTPStatusCode(), ""
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		code = word.FindString(answer.ErrorCode())
	}
	f := meaningOf(status, code, word.FindString(e.Response.Header.Get("X-Amz-Bucket-Region")))
	f.text += fmt.Sprintf(" (%d %s)", status, code)
	return &f
}

func meaningOf(status int, code, region string) failure {
	switch {
	case code == "NoSuchBucket":
		return failure{"the bucket does not exist", nil}
	case status == http.StatusNotFound:
		return failure{fs.ErrNotExist.Error(), fs.ErrNotExist}
	case status == http.StatusPreconditionFailed:
		return failure{fs.ErrExist.Error(), fs.ErrExist}
	case status == http.StatusConflict:
		return failure{errBusy.Error(), errBusy}
	case status == http.StatusRequestedRangeNotSatisfiable:
		return failure{errPastEnd.Error(), errPastEnd}
	case status == http.StatusNotImplemented:
		return failure{"the store does not support the request", errors.ErrUnsupported}
	case status == http.StatusForbidden, status == http.StatusUnauthorized, code == "ExpiredToken":
		return failure{"the store refuses the credentials: they are wrong, or lack a permission", fs.ErrPermission}
	case region != "" && (status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed"):
		return failure{"the bucket lies in another region: set AWS_REGION=" + region, nil}
	}
	return failure{"the store failed the request", nil}
}
