package points

import (
	"context"
	"fmt"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/segbuild"
)

// point is a row that has been read, and is not yet in a part.
type point struct {
	segbuild.Row
	place
	hasVector bool
}

// read returns the live rows of a file, which is the nth of its part.
func (l *layout) read(ctx context.Context, s Snapshot, f generation.Covered, nth int) ([]point, error) {
	data, err := s.Open(ctx, f.File)
	if err != nil {
		return nil, err
	}
	var columns []datafile.Column
	for _, c := range l.payload {
		columns = append(columns, f.Stored(c.Column))
	}
	if l.id != nil {
		columns = append(columns, f.Stored(*l.id))
	}
	values, err := data.Columns(ctx, columns...)
	if err != nil {
		return nil, err
	}
	withVectors, err := l.withVectors(ctx, s, f, data)
	if err != nil {
		return nil, err
	}
	var points []point
	var encoded []byte
	payload := map[string]any{}
	for position := range roaring.Values(roaring.Flip(f.Deleted.Get(), 0, uint64(data.Rows()))) {
		clear(payload)
		for i, c := range l.payload {
			c.set(payload, values[i][position])
		}
		p := point{place: place{uint32(nth), position}, hasVector: withVectors.Contains(position)}
		var own string
		if l.id != nil && values[len(l.payload)][position] != nil {
			own, err = search.IDOf(values[len(l.payload)][position])
		} else {
			own = f.Path + "#" + strconv.FormatUint(uint64(position), 10)
		}
		if err == nil {
			p.ID = spell(own, payload)
			encoded, err = fields.Append(encoded[:0], payload)
		}
		if err != nil {
			return nil, fmt.Errorf("data file %s: row %d: %w", f.Path, position, err)
		}
		p.Fields = append([]byte(nil), encoded...)
		points = append(points, p)
	}
	return points, nil
}

// spell returns an id as a collection stores it. One that is neither a number nor a UUID gets its alias, and goes in
// the payload.
func spell(own string, payload map[string]any) string {
	if padded, ok := pointid.Pad(own); ok {
		return padded
	}
	payload[pointid.Field] = own
	return pointid.UUIDPrefix + pointid.Alias(own)
}

// withVectors returns the positions of the rows that a search can find. The index knows them, if it covers the file.
func (l *layout) withVectors(
	ctx context.Context, s Snapshot, f generation.Covered, data *datafile.File,
) (*roaring.Bitmap, error) {
	if f.Held.Len() > 0 || l.exact == nil {
		return f.Held.Get(), nil
	}
	column, found := l.vectors, roaring.New()
	column.SkipBad = true // A bad vector is for searches to complain of.
	_, err := f.ReadVectors(ctx, data, column, l.exact, func(position uint32, _ []float32) error {
		found.Add(position)
		return nil
	})
	return found, err
}
