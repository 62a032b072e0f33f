// Package iopath moves bytes: it has the write-once directory through which
// the engine reaches every file, mappings of those files, batched reads of
// scattered records, and the choice between mapped and batched reads. Objects of
// a Store are read by range, through a Cache on the local disk.
//
// Its API may change between releases.
package iopath
