package generation

import (
	"encoding/base64"

	"github.com/RoaringBitmap/roaring/v2"
)

// Bitmap is an immutable set of positions or rows, whose text is the portable
// Roaring format in base64. The zero Bitmap is empty.
type Bitmap struct{ set *roaring.Bitmap }

// NewBitmap takes set over. It may be nil.
func NewBitmap(set *roaring.Bitmap) Bitmap {
	if set == nil || set.IsEmpty() {
		return Bitmap{}
	}
	set.RunOptimize()
	return Bitmap{set}
}

// Get returns the set, which the caller must not change.
func (b Bitmap) Get() *roaring.Bitmap {
	if b.set == nil {
		return roaring.New()
	}
	return b.set
}

// Len returns the size of the set.
func (b Bitmap) Len() int64 { return int64(b.Get().GetCardinality()) }

// MarshalText implements encoding.TextMarshaler.
func (b Bitmap) MarshalText() ([]byte, error) {
	data, err := b.Get().ToBytes()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bitmap) UnmarshalText(text []byte) error {
	set := roaring.New()
	if _, err := set.FromBase64(string(text)); err != nil {
		return err
	}
	*b = NewBitmap(set)
	return nil
}
