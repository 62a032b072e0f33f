package iopath

import (
	"errors"
	"io"
	"time"
)

// ErrLocked is returned by Dir.Lock while someone else holds the lock.
var ErrLocked = errors.New("directory is locked by another writer")

// A Dir is a flat directory of write-once files. A name has no separator.
// Errors name the file, and match fs.ErrExist and fs.ErrNotExist where those
// apply. A Dir is safe for concurrent use.
//
// A file survives a crash once its Writer and then the Dir have been synced.
type Dir interface {
	// Create makes a new file. It fails if the name is taken.
	Create(name string) (Writer, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	// Rename renames a file atomically, replacing any file called to.
	Rename(from, to string) error
	// Remove removes a file. Windows refuses while it is open or mapped.
	Remove(name string) error
	// List returns the sorted names of the regular files, except the lock's.
	List() ([]string, error)
	// Sync makes earlier creations, renames and removals durable.
	Sync() error
	// Lock takes the writer's lock, or fails at once with ErrLocked, also if
	// this process holds it. The lock ends with Close or with the process.
	Lock() (io.Closer, error)
	// Scratch returns size writable zero bytes that are backed by a file, so
	// that they need not fit in memory. Their disk space is reserved now, and
	// goes at Close or a crash. Where the file needs a name, it ends in ".tmp".
	Scratch(size int64) (*Mapping, error)
	// Path returns what to call a file in a message. Path("") is the directory.
	Path(name string) string
}

// A LogDir is a Dir whose files can also grow. In any other, each commit writes new files.
type LogDir interface {
	Dir
	// Append opens a file for writing at its end. It fails unless the file has so many bytes.
	Append(name string, size int64) (Writer, error)
	// Stamp describes a file, or the directory's list of names for "". It costs far less than Open or List.
	Stamp(name string) (Stamp, error)
}

// A Stamp differs after a change, unless that came within StampGrain of the one before.
type Stamp struct{ Size, Modified int64 }

// StampGrain is the coarsest unit in which file systems keep times.
const StampGrain = 2 * time.Second

// A Writer appends to a file. It has no buffer, and is not safe for
// concurrent use. After Write or Sync fails the file's contents are unknown:
// close it and remove it.
//
// On recent Linux, a write that covers an aligned 2 MiB of the file is cached as
// one huge page, and mappings of it are then cheaper to read.
type Writer interface {
	io.Writer
	// Sync makes the bytes written so far durable.
	Sync() error
	// Close releases the file without syncing it.
	Close() error
}

// A File is open for reading. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	// Size returns the file's size when it was opened.
	Size() int64
	// Map maps length bytes at any offset, read-only. They must lie within
	// Size. The mapping stays valid after the file is closed.
	Map(offset, length int64) (*Mapping, error)
	// Fd returns the system's descriptor, or NoFd.
	Fd() uintptr
	Close() error
}

// NoFd is the descriptor of a File that the system doesn't know.
const NoFd = ^uintptr(0)
