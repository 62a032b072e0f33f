// Package iopath moves bytes: it has the write-once directory through which
// the engine reaches every file, mappings of those files, batched reads of
// scattered records, and the choice between mapped and batched reads.
//
// It is not covered by segivf's compatibility promise.
package iopath
