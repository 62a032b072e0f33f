package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	aliasesObject = "aliases.json"
	aliasesFormat = 1
	// maxAliasesBytes limits that object, which every change writes whole. In a bucket it is an index's checkpoint.
	maxAliasesBytes = 1 << 20
)

// aliasTable gives the collection of each alias. One that has been published is never changed.
type aliasTable map[string]string

// storedAliases is the JSON of aliasesObject.
type storedAliases struct {
	Format  int        `json:"segivf_aliases"`
	Aliases aliasTable `json:"aliases"`
}

func (t aliasTable) encode() ([]byte, error) {
	return json.Marshal(storedAliases{aliasesFormat, t}, json.Deterministic(true))
}

func decodeAliases(data []byte) (aliasTable, error) {
	var stored storedAliases
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.Format != aliasesFormat {
		return nil, fmt.Errorf("it has format %d, but this server reads %d", stored.Format, aliasesFormat)
	}
	return stored.Aliases, nil
}

// aliases are the service's copy of aliasesObject.
type aliases struct {
	mu           sync.Mutex // is held to read or write the object, and no other lock is taken under it
	table        atomic.Pointer[aliasTable]
	loaded, used moment

	following sync.Mutex
	refresh   *refresh // a follower's, under way; guarded by following
	failing   bool     // the last one failed; guarded by mu
}

func (s *Service) loadAliases(ctx context.Context) error {
	var table aliasTable
	data, err := s.home.readAliases(ctx)
	if err == nil {
		table, err = decodeAliases(data)
	}
	s.aliases.loaded.setToNow()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read the aliases in %s: %w", s.home.location(ownFolder+"/"+aliasesObject), err)
	}
	s.aliases.table.Store(&table)
	return nil
}

// refreshingAliases returns a follower's reading of the aliases that is under way, or begins one.
func (s *Service) refreshingAliases() *refresh {
	a := &s.aliases
	a.following.Lock()
	defer a.following.Unlock()
	if a.refresh == nil {
		a.refresh = newRefresh()
		go s.finishAliases(a.refresh)
	}
	return a.refresh
}

func (s *Service) finishAliases(r *refresh) {
	defer close(r.done)
	a := &s.aliases
	a.mu.Lock()
	r.err = s.loadAliases(s.jobs.ctx)
	if r.err != nil && !a.failing && s.jobs.ctx.Err() == nil {
		s.Logger.Error("the aliases stay as they were", "error", r.err)
	}
	a.failing = r.err != nil
	a.mu.Unlock()
	a.following.Lock()
	defer a.following.Unlock()
	a.refresh = nil
}

// currentAliases returns the aliases. A follower reads them again if they are old, but waits only so long for that.
func (s *Service) currentAliases(ctx context.Context) aliasTable {
	if !s.leads.Load() && s.aliases.loaded.age() >= s.Follow {
		s.refreshingAliases().await(ctx)
	}
	return *s.aliases.table.Load()
}

// latestAliases returns the aliases with every change that was acknowledged before now, or fails if the store is out
// of reach. A file that has been damaged since the start leaves them as they were.
func (s *Service) latestAliases(ctx context.Context) (aliasTable, error) {
	for since := time.Now(); !s.leads.Load(); {
		r := s.refreshingAliases()
		select {
		case <-r.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if r.began.Before(since) {
			continue
		}
		if r.err != nil && s.home.remote() {
			return nil, Unavailable.Errorf("%v", r.err)
		}
		break
	}
	return *s.aliases.table.Load(), nil
}

// followAliases has a follower read the aliases in the background, if calls would soon have to wait for that.
func (s *Service) followAliases() {
	if a := &s.aliases; !s.leads.Load() && a.used.age() < s.interest() && a.loaded.age() >= s.Follow/2 {
		s.refreshingAliases()
	}
}

// editAliases stores what edit makes of a copy of the table, unless it fails.
func (s *Service) editAliases(ctx context.Context, edit func(aliasTable) error) error {
	s.aliases.mu.Lock()
	defer s.aliases.mu.Unlock()
	before, table := *s.aliases.table.Load(), aliasTable{}
	maps.Copy(table, before)
	if err := edit(table); err != nil {
		return err
	}
	if maps.Equal(table, before) && !s.home.remote() { // in a bucket, a successor's table may differ
		return nil
	}
	data, err := table.encode()
	if err != nil {
		return err
	}
	if len(data) > maxAliasesBytes {
		return OutOfBounds.Errorf("the aliases, with their collections' names, must fit in %d bytes", maxAliasesBytes)
	}
	ctx = context.WithoutCancel(ctx)
	if err := s.home.writeAliases(ctx, data); err != nil {
		return errors.Join(err, s.loadAliases(ctx)) // the object may have been replaced all the same
	}
	s.aliases.table.Store(&table)
	return nil
}

// dropAliases removes those of a collection that has been deleted.
func (s *Service) dropAliases(ctx context.Context, collection string) error {
	return s.editAliases(ctx, func(table aliasTable) error {
		maps.DeleteFunc(table, func(_, target string) bool { return target == collection })
		return nil
	})
}

// notAlias refuses to give a new collection the name of an alias.
func (c *Call) notAlias() error {
	if _, taken := c.service.currentAliases(c.ctx)[c.name]; taken {
		return Invalid.Errorf("an alias named `%s` already exists, so no collection can have that name", c.name)
	}
	return nil
}

// resolve points the call at the collection that its name stands for now. A name that was no alias can have become
// one only if it is no collection's, and the caller then insists.
func (c *Call) resolve(insist bool) (err error) {
	s := c.service
	table := *s.aliases.table.Load()
	if insist || table[c.asked] != "" {
		s.aliases.used.setToNow()
		if insist || !c.since.IsZero() {
			table, err = s.latestAliases(c.ctx)
		} else {
			table = s.currentAliases(c.ctx)
		}
	}
	c.name = cmp.Or(table[c.asked], c.asked)
	return err
}

// resolved runs look on the collection that the call's name stands for. An alias can move on, and its collection
// be deleted, at any moment, so an absence counts only if it is seen twice.
func (c *Call) resolved(look func() error) error {
	for absent, insist := "", false; ; absent, insist = c.name, true {
		if err := c.resolve(insist); err != nil {
			return err
		}
		err := look()
		if !errors.Is(err, errAbsent) || c.name == absent {
			return err
		}
		if !c.service.leads.Load() && c.service.home.awaitsRestore(folderOf(c.name)) {
			return Unavailable.Errorf("collection `%s` is being restored", c.name)
		}
	}
}

// present fails with errAbsent unless the name is that of a collection, or of an alias of one.
func (c *Call) present() error {
	return c.resolved(func() error {
		exists, err := c.exists()
		if err == nil && !exists {
			return errAbsent
		}
		return err
	})
}

// Exists reports whether the name is that of a collection, or of an alias of one. A damaged one exists.
func (c *Call) Exists() (bool, error) {
	err := c.present()
	if errors.Is(err, errAbsent) {
		return false, nil
	}
	return err == nil, err
}

// Alias is another name for a collection.
type Alias struct{ Name, Collection string }

// AllAliases returns every alias, in order.
func (c *Call) AllAliases() ([]Alias, error) {
	table, err := c.service.latestAliases(c.ctx)
	if err := cmp.Or(err, c.spend(nameCost*len(table))); err != nil {
		return nil, err
	}
	var all []Alias
	for _, name := range slices.Sorted(maps.Keys(table)) {
		all = append(all, Alias{name, table[name]})
	}
	return all, nil
}

// Aliases returns the collection's aliases, in order.
func (c *Call) Aliases() ([]Alias, error) {
	if err := c.present(); err != nil {
		return nil, err
	}
	all, err := c.AllAliases()
	return slices.DeleteFunc(all, func(a Alias) bool { return a.Collection != c.name }), err
}

// AliasAction is what an AliasChange does.
type AliasAction int

// The actions on an alias.
const (
	CreateAlias AliasAction = iota + 1 // or move it, if it exists
	DeleteAlias                        // if it exists
	RenameAlias
)

// AliasChange is one step of ChangeAliases.
type AliasChange struct {
	Action     AliasAction
	Alias      string
	Collection string // for CreateAlias
	NewName    string // for RenameAlias
}

// named returns the name that the change gives to an alias, if it gives one.
func (a AliasChange) named() (name string, gives bool) {
	if a.Action == RenameAlias {
		return a.NewName, true
	}
	return a.Alias, a.Action == CreateAlias
}

// apply makes the change. collections says which of the names in it are those of collections.
func (a AliasChange) apply(table aliasTable, collections map[string]bool) error {
	if name, gives := a.named(); gives {
		switch {
		case name == "":
			return OutOfBounds.Errorf("an alias needs a name")
		case collections[name]:
			return Conflict.Errorf("a collection named `%s` already exists, so no alias can have that name", name)
		}
		if err := checkName(name); err != nil {
			return err
		}
	}
	switch a.Action {
	case CreateAlias:
		if !collections[a.Collection] {
			return NotFound.Errorf("Not found: Collection `%.255s` doesn't exist!", a.Collection)
		}
		table[a.Alias] = a.Collection
	case DeleteAlias:
		delete(table, a.Alias)
	case RenameAlias:
		collection, exists := table[a.Alias]
		if !exists {
			return NotFound.Errorf("Not found: Alias `%.255s` doesn't exist!", a.Alias)
		}
		delete(table, a.Alias)
		table[a.NewName] = collection
	default:
		return Invalid.Errorf("an action must be one of create_alias, delete_alias and rename_alias")
	}
	return nil
}

var actions = Parts{"action", "actions"}

// ChangeAliases makes all the changes, in order, or none. No call sees a state between two of them.
func (c *Call) ChangeAliases(changes []AliasChange) error {
	s := c.service
	if err := cmp.Or(s.Writable(), AtMost(actions.many, len(changes), MaxBatch)); err != nil {
		return err
	}
	collections := map[string]bool{}
	for _, change := range changes {
		name, _ := change.named()
		collections[name], collections[change.Collection] = false, false
	}
	delete(collections, "")
	// Sharing each folder's access keeps a collection from being made or deleted there meanwhile.
	for _, name := range slices.Sorted(maps.Keys(collections)) {
		f, err := s.holdFor(c.ctx, name)
		if err != nil {
			return err
		}
		if err := f.access.Acquire(c.ctx, 1); err != nil {
			s.letGo(f)
			return err
		}
		defer s.leave(f)
		exists, err := s.Begin(c.ctx, name, c.spend).exists()
		if err != nil {
			return err
		}
		collections[name] = exists
	}
	return s.visit(c.ctx, func() error {
		return s.editAliases(c.ctx, func(table aliasTable) error {
			return actions.Each(len(changes), func(i int) error { return changes[i].apply(table, collections) })
		})
	})
}
