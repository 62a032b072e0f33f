package s3store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/segivf/segivf/internal/parallel"
)

const (
	maxParts = 10000 // S3's limit
	// partsAtOnce trades an upload's speed against the bandwidth that it leaves to commits and searches.
	partsAtOnce = 4
	// abortTime is how long a cancelled upload may take to free its parts.
	abortTime = 10 * time.Second
)

// putParts uploads an object in parts, and frees them if it fails.
func (s *Store) putParts(ctx context.Context, name string, body io.ReaderAt, size int64, ifNoneMatch *string) error {
	bucket, key := split(name)
	upload, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})
	if err != nil {
		return explained(err)
	}
	partSize := max(s.partSize, size/maxParts+1)
	parts := make([]types.CompletedPart, (size-1)/partSize+1)
	err = parallel.For(ctx, partsAtOnce, len(parts), 1, func(_, i, _ int) error {
		number, offset := new(int32(i+1)), int64(i)*partSize
		section := io.NewSectionReader(body, offset, min(partSize, size-offset))
		sum, err := contentMD5(section)
		if err != nil {
			return err
		}
		part, err := s.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: bucket, Key: key, UploadId: upload.UploadId, PartNumber: number, Body: section, ContentMD5: sum,
		})
		if err == nil {
			parts[i] = types.CompletedPart{PartNumber: number, ETag: part.ETag}
		}
		return err
	})
	if err == nil {
		_, err = s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: bucket, Key: key, UploadId: upload.UploadId, IfNoneMatch: ifNoneMatch,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTime)
		defer cancel()
		_ = s.abort(ctx, bucket, key, upload.UploadId) // the first error says more
	}
	return explained(err)
}

func (s *Store) abort(ctx context.Context, bucket, key, upload *string) error {
	in := &s3.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: upload}
	_, err := s.client.AbortMultipartUpload(ctx, in)
	if err := explained(err); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// AbortUploads implements iopath.PartStore.
func (s *Store) AbortUploads(ctx context.Context, folder string, chosen func(name string) bool) error {
	bucket, prefix := splitFolder(folder)
	in := &s3.ListMultipartUploadsInput{Bucket: bucket, Prefix: prefix}
	pages := s3.NewListMultipartUploadsPaginator(s.client, in)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return explained(err)
		}
		for _, upload := range page.Uploads {
			if name, under := strings.CutPrefix(aws.ToString(upload.Key), *prefix); !under || !chosen(name) {
				continue
			}
			if err := s.abort(ctx, bucket, upload.Key, upload.UploadId); err != nil {
				return err
			}
		}
	}
	return nil
}

func readerAt(body io.ReadSeeker) io.ReaderAt {
	if at, ok := body.(io.ReaderAt); ok {
		return at
	}
	return &seeker{body: body}
}

// seeker lets the parts take turns at a body that has one position.
type seeker struct {
	mu   sync.Mutex
	body io.ReadSeeker
}

func (s *seeker) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.body.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	return io.ReadFull(s.body, p)
}
