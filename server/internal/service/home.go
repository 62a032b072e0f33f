package service

import (
	"context"
	"errors"
	"io"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// home is where the collections lie, each as an index in a folder. base is a folder's name. The service sees to it
// that no collection is open while its folder is made, replaced or removed.
type home interface {
	// remote reports whether each look takes a round trip, and single whether the home is itself one index.
	remote() bool
	single() bool
	// location returns that of a folder, or of the home for "".
	location(base string) segivf.Location
	// folders returns, in order, those that could hold collections.
	folders(ctx context.Context) ([]string, error)
	// has reports whether there is such a folder.
	has(ctx context.Context, base string) (bool, error)
	// hasExactly reports whether there is a folder with just that name, which a client has given.
	hasExactly(ctx context.Context, base string) (bool, error)
	// stored returns what a folder's index keeps for the service.
	stored(ctx context.Context, base string) (stored, error)
	// open opens a folder's index. One that is read-only comes with a watch.
	open(ctx context.Context, base string, o segivf.Options) (*segivf.Index, watch, error)

	// scratch returns a new path on the local disk, whose contents don't outlast a restart.
	scratch() string
	// vacant says why no index can be put in a folder that has none.
	vacant(ctx context.Context, base string) error
	// create makes the closed index in a scratch folder that of a vacant one, and replace that of any.
	create(ctx context.Context, base, scratch string) error
	replace(ctx context.Context, base, scratch string) error
	// awaitsRestore tells a follower why a folder may be absent for a moment.
	awaitsRestore(base string) bool
	remove(ctx context.Context, base string) error
	// retire moves a folder's index to a path within the home.
	retire(ctx context.Context, base, to string) error

	// own returns the objects that the service keeps besides its collections.
	own() objects
	// readAliases returns what writeAliases was given, or fs.ErrNotExist.
	readAliases(ctx context.Context) ([]byte, error)
	writeAliases(ctx context.Context, data []byte) error

	io.Closer
}

func openHome(ctx context.Context, at segivf.Location, o Options) (home, error) {
	if o.Hosted != nil {
		return openHosted(*o.Hosted)
	}
	if hidden.Of(&at).Store != nil {
		return openBucket(ctx, at, o)
	}
	return openDirectory(at.Path, o.Engine.ReadOnly, o.Logger)
}

// fixed refuses to make or remove a folder in a home that is one index. only is its name, or else "".
func fixed(only string) error {
	if only == "" {
		return nil
	}
	const format = "this server has the one index `%s`: to make, restore or delete collections, serve a folder of them"
	return Forbidden.Errorf(format, only)
}

// watch is a follower's eye on a folder.
type watch interface {
	// replaced reports whether the writer has deleted the collection, and perhaps made it again.
	// failure is that of a refresh that has just failed, or nil.
	replaced(failure error) bool
	io.Closer
}

// peek opens an index for a brief look.
func peek(ctx context.Context, h home, base string, look func(*segivf.Index)) error {
	o := segivf.Options{ReadOnly: true, NoPin: true, Resources: &segivf.Resources{OpenFiles: 1}}
	index, w, err := h.open(ctx, base, o)
	if err != nil {
		return err
	}
	look(index)
	return errors.Join(index.Close(), w.Close())
}

func peekStored(ctx context.Context, h home, base string) (own stored, err error) {
	err = peek(ctx, h, base, func(index *segivf.Index) { own = storedOf(index) })
	return own, err
}
