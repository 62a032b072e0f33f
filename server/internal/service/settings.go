package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/segment"
)

const (
	settingsFormat   = 1
	maxSettingsBytes = 64 << 10
)

// settings are what a collection has beyond its index. They lie in the index, so they are committed, followed
// and backed up with it.
type settings struct {
	Format   int         `json:"segivf_collection"`
	Name     string      `json:"name"`
	Indexes  Indexes     `json:"payload_schema"`
	Metadata Payload     `json:"metadata"`
	Target   Target      `json:"target,omitzero"`
	Strict   *StrictMode `json:"strict_mode,omitzero"`
	// Unindexed makes searches exact. It holds from a creation with indexing off until that is first turned on.
	Unindexed bool `json:"unindexed,omitzero"`
	// Tuning and Vectors have the settings that are only kept for clients to read back.
	Tuning  Payload            `json:"tuning,omitempty"`
	Vectors map[string]Payload `json:"vectors,omitempty"`

	stored stored // from which they were read
}

// stored is the JSON of an index's settings, which is empty if it has never had any.
type stored struct {
	text string
	// collection is set if the service made the index. The text is then its checkpoint, which also marks its ids as
	// padded. In any other index the checkpoint is its maker's.
	collection bool
}

func storedIn(checkpoint []byte, settings string) stored {
	if pointid.IsCollection(checkpoint) {
		return stored{string(checkpoint), true}
	}
	return stored{text: settings}
}

func storedOf(index *segivf.Index) stored {
	return storedIn(index.Checkpoint(), hidden.Of(index).Settings())
}

func (own stored) read() (*settings, error) {
	s := &settings{Format: settingsFormat, Indexes: Indexes{}, Metadata: Payload{}, stored: own}
	err := json.Unmarshal([]byte(cmp.Or(own.text, "{}")), s)
	if s.Format != settingsFormat {
		return nil, fmt.Errorf("the collection has format %d, but this server reads %d", s.Format, settingsFormat)
	}
	// Which names need quotes depends on the version of Unicode, so a stored key may have another spelling.
	for key, field := range maps.Clone(s.Indexes) {
		if path, err := ParsePath(key); err == nil {
			delete(s.Indexes, key)
			s.Indexes[path.String()] = field
		}
	}
	return s, err
}

// encode also checks the settings.
func (s *settings) encode() (encoded []byte, roles segment.Roles, err error) {
	s.Format = settingsFormat
	encoded, err = json.Marshal(s, json.Deterministic(true))
	if err != nil {
		return nil, roles, err
	}
	if len(encoded) > maxSettingsBytes {
		const format = "a collection's metadata, payload indexes and other settings must fit in %d bytes"
		return nil, roles, Invalid.Errorf(format, maxSettingsBytes)
	}
	roles, err = s.roles()
	return encoded, roles, err
}

func (s *settings) commit(ctx context.Context, index *segivf.Index) error {
	encoded, roles, err := s.encode()
	if err != nil {
		return err
	}
	if err := s.endRoles(ctx, index, roles); err != nil {
		return err
	}
	if s.stored.collection {
		var batch segivf.Batch
		batch.SetCheckpoint(encoded)
		err = index.Write(ctx, &batch)
	} else {
		err = hidden.Of(index).SetSettings(ctx, string(encoded))
	}
	if err != nil {
		return err
	}
	return commitRoles(context.WithoutCancel(ctx), index, roles)
}

// currentSettings returns settings that calls share, and must not change.
func (c *collection) currentSettings() (*settings, error) {
	own := storedOf(c.index)
	last := c.lastSettings.Load()
	switch {
	case last != nil && last.stored == own:
		return last, nil
	case c.index.Columns() == nil:
		return nil, segivf.ErrClosed
	}
	s, err := own.read()
	if err == nil {
		c.lastSettings.Store(s)
	}
	return s, err
}

// changeSettings commits a change to the settings, and returns its number among the collection's operations.
func (c *Call) changeSettings(change func(*settings)) (operation uint64, err error) {
	return c.changeColumns(func(s *settings) (alteration, error) {
		change(s)
		return nil, nil
	})
}

// alteration changes an index's columns.
type alteration func(context.Context) error

// changeColumns is changeSettings for a change that may be refused, and may return an alteration to go with it.
func (c *Call) changeColumns(change func(*settings) (alteration, error)) (operation uint64, err error) {
	if err := c.findToWrite(); err != nil {
		return 0, err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	s, err := storedOf(c.index).read()
	if err != nil {
		return 0, err
	}
	c.columns = *c.lastColumns.Load()
	alter, err := change(s)
	if err != nil {
		return 0, err
	}
	ctx := context.WithoutCancel(c.ctx) // a client that leaves must not stop the change half way
	if alter != nil {
		if _, _, err := s.encode(); err != nil {
			return 0, err
		}
		err := alter(ctx)
		c.loadColumns()
		if err != nil {
			return 0, err
		}
	}
	return c.folder.operations.Add(1), c.committed(s.commit(ctx, c.index))
}

// Config is the settings that a collection is made with, or a change to them. A nil field changes nothing.
type Config struct {
	Metadata Payload // is merged, as into a payload
	Recall   *float64
	EF       *int
	Strict   *StrictMode
	Indexing *bool
	IDF      map[string]bool // of sparse vectors
	// Tuning has no effect, and is only kept. Dense and Sparse have that of each named vector.
	Tuning        Payload
	Dense, Sparse map[string]Payload
}

func (c Config) target(old Target) Target {
	return Target{*cmp.Or(c.Recall, &old.Recall), *cmp.Or(c.EF, &old.EF)}
}

func (c Config) check() error { return c.target(Target{}).check("ef_construct") }

// Configure changes the collection's settings.
func (c *Call) Configure(config Config) error {
	if err := config.check(); err != nil {
		return err
	}
	_, err := c.changeColumns(func(s *settings) (alteration, error) {
		config.Metadata.merge(s.Metadata)
		return c.setModifiers(config.IDF), c.configure(s, config)
	})
	return err
}

// configure puts all but the metadata in s.
func (c *Call) configure(s *settings, config Config) error {
	s.Target, s.Tuning = config.target(s.Target), config.Tuning.over(s.Tuning)
	s.Unindexed = s.Unindexed && !valueOf(config.Indexing)
	return cmp.Or(s.changeStrictMode(config.Strict), c.configureVectors(s, config))
}
