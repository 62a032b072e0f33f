package generation

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// IsText reports whether the shards hold the words of a column, and not its vectors.
func (g *Generation) IsText() bool { return g.Language != "" }

// textField names the one column of a text shard, and the field that it takes its words from.
const textField = "text"

func (g *Generation) textSchema() (segment.Schema, error) {
	text, err := segment.NewText(textField, g.Language)
	column := segment.SchemaColumn{ID: ColumnID, Name: textField, Kind: segment.TextKind, Text: text}
	return segment.Schema{Index: g.Index, Columns: []segment.SchemaColumn{column}}, err
}

// TextName begins the ids of the file's rows in a text shard. Ties go by id and are common among texts, so it comes
// from the path: a file's number depends on when the file was indexed.
func (f File) TextName() string {
	return string(binary.BigEndian.AppendUint64(nil, xxhash.Sum64String(f.Path)))
}

// TextID returns the id of one of the file's rows in a text shard.
func (f File) TextID(position uint32) string {
	return string(binary.BigEndian.AppendUint32([]byte(f.TextName()), position))
}

// ReadTexts returns the file's undeleted rows in which a column isn't null, and their positions.
func (f File) ReadTexts(ctx context.Context, data *datafile.File, c table.Column) (segbuild.Buffer, Bitmap, error) {
	var rows segbuild.Buffer
	held, wanted := roaring.New(), roaring.Flip(f.Deleted.Get(), 0, uint64(data.Rows()))
	err := data.Values(ctx, f.Stored(c), wanted, func(position uint32, value any) error {
		if value == nil {
			return nil
		}
		encoded, err := fields.Append(nil, map[string]any{textField: value})
		if err != nil {
			return fmt.Errorf("row %d of column %q: %w", position, c.Name, err)
		}
		rows = append(rows, &segbuild.Row{ID: f.TextID(position), Fields: encoded})
		held.Add(position)
		return nil
	})
	return rows, NewBitmap(held), err
}
