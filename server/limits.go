package server

import (
	"cmp"
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

const mib = 1 << 20

const (
	// leastMemory leaves each part enough to work in, beside the runtime's own needs.
	leastMemory = 64 * mib
	// unknownMemory is assumed of a machine that doesn't tell.
	unknownMemory = 2048 * mib

	// Each use gets so many sixteenths of the memory, unless it needs less. Caches get the rest.
	requestShare, writeShare, openShare, connectionShare = 5, 4, 2, 2

	// More than these would only lengthen queues, and caches have a use for the memory.
	mostRequestMemory, mostCollectionMemory, mostOpenMemory = 512 * mib, 128 * mib, 1024 * mib
	// mostOpen keeps the mappings of segments well below Linux's usual limit of 65,530.
	mostOpen        = 1000
	mostConnections = 4096
	// mostEditStep is how much of a collection an edit by filter rewrites at a time, by the weight of its points.
	mostEditStep = 128 * mib

	// connectionCost is about the memory of a connection: its buffers, its stacks, and TLS's records.
	connectionCost = 64 << 10
)

const (
	// spareFiles is the descriptors for the process itself, for merges, and for work on closed collections.
	spareFiles = 96
	// collectionFiles is a collection's lock, and two for the files that a commit writes and syncs.
	collectionFiles = 3
	// Connections get one part in so many of the other descriptors, as do large segments. Collections get the rest.
	connectionPart, segmentPart = 2, 16
)

// limits are the parts into which the server divides its memory and its descriptors.
type limits struct {
	memory                        int64
	requests, writes, open, cache int64
	maxOpen, connections, files   int
}

// defaultMemory is three quarters of the machine's.
func defaultMemory() int64 { return max(int64(machineMemory()/4*3), leastMemory) }

// machineMemory is what the process's container, or else its machine, has.
func machineMemory() uint64 {
	available := uint64(unknownMemory)
	if machine, err := memlimit.FromSystem(); err == nil {
		available = machine
	}
	if container, err := memlimit.FromCgroup(); err == nil {
		available = min(available, container)
	}
	return available
}

// divide shares out so much memory and so many descriptors. The parts that o names are as it says.
func divide(o Options, memory int64, descriptors int) (limits, error) {
	if memory < leastMemory {
		const format = "%w: the server needs at least %d MiB of memory"
		return limits{}, fmt.Errorf(format, segivf.ErrInvalid, leastMemory/mib)
	}
	l, sixteenth := limits{memory: memory}, memory/16
	l.requests = cmp.Or(o.RequestMemory, min(requestShare*sixteenth, mostRequestMemory))
	l.writes = min(4*cmp.Or(o.CollectionMemory, mostCollectionMemory), max(writeShare*sixteenth, o.CollectionMemory))
	l.writes = cmp.Or(o.WriteMemory, l.writes)
	l.open = min(openShare*sixteenth, mostOpenMemory)

	descriptors = max(descriptors-spareFiles, segmentPart)
	l.files = descriptors / segmentPart
	l.connections = min(descriptors/connectionPart, int(connectionShare*sixteenth/connectionCost), mostConnections)
	l.connections = cmp.Or(o.MaxConnections, l.connections)
	l.maxOpen = min((descriptors-l.files-l.connections)/collectionFiles, int(l.open/service.OpenCost), mostOpen)
	l.maxOpen = cmp.Or(o.MaxOpen, max(l.maxOpen, 1))

	needed := l.requests + l.writes + l.open + int64(l.connections)*connectionCost + sixteenth
	if needed > memory && o.Memory != 0 {
		const format = "%w: with these limits on requests, writes and connections the server needs %d MiB, " +
			"but its memory is %d MiB"
		return l, fmt.Errorf(format, segivf.ErrInvalid, (needed+mib-1)/mib, memory/mib)
	}
	l.memory = max(memory, needed)
	l.cache = l.memory - needed + sixteenth
	return l, nil
}
