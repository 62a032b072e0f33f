package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hosted"
)

// hostedHome has one collection, which another package keeps. The service is read-only. For all but that collection
// it is a directory that doesn't exist, and so has no aliases and no snapshots.
type hostedHome struct {
	directory
	hosted.Collection
}

func openHosted(c hosted.Collection) (home, error) {
	if !mayBeServed(c.Name) || hashedFolder.MatchString(c.Name) {
		return nil, cmp.Or(checkName(c.Name), Invalid.Errorf("%.100q can't name a collection", c.Name))
	}
	return &hostedHome{directory{dir: filepath.Join(os.TempDir(), scratchPrefix+rand.Text()), only: c.Name}, c}, nil
}

func (h *hostedHome) has(_ context.Context, base string) (bool, error) { return base == h.Name, nil }

func (h *hostedHome) hasExactly(ctx context.Context, base string) (bool, error) {
	return h.has(ctx, base)
}

func (h *hostedHome) stored(ctx context.Context, base string) (stored, error) {
	return peekStored(ctx, h, base)
}

func (h *hostedHome) open(context.Context, string, segivf.Options) (*segivf.Index, watch, error) {
	return hosted.Index(h.Current).(*segivf.Index), stays{}, nil
}

// stays is the watch on a collection that is never replaced.
type stays struct{}

func (stays) replaced(error) bool { return false }
func (stays) Close() error        { return nil }
