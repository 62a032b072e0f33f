package segivf

import (
	"context"

	"github.com/segivf/segivf/internal/hosted"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

func init() {
	hosted.Index = func(current any) any {
		ix := newIndex()
		ix.current, ix.reads = current.(*segment.Current), iopath.NewReads(iopath.Config{NoPin: true})
		ix.ids, ix.owner, ix.stop = spelling{form: pointIDs, padded: true}, otherOwner{}, func() {}
		return ix
	}
}

// otherOwner stands for a package that replaces an index's set whenever it likes, and releases the last one.
type otherOwner struct{}

func (otherOwner) Refresh(context.Context) error { return nil }
func (otherOwner) Close() error                  { return nil }
