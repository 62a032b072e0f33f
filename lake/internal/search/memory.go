package search

import (
	"container/list"
	"sync"
)

// memoryBytes bounds what searchers remember for filters. With less, they would read the columns of a large table
// again for each batch.
const memoryBytes = 512 << 20

// memory remembers what has been worked out from files that never change, up to a limit in bytes.
// What has gone longest unused goes first.
type memory struct {
	mu          sync.Mutex
	entries     map[memoryKey]*list.Element
	recent      list.List // of *entry, the last used first
	size, limit int
}

type memoryKey struct{ kind, name string }

// entryBytes is about what an entry takes, with a small value.
const entryBytes = 512

type entry struct {
	key  memoryKey
	size int // guarded by the memory

	making sync.Mutex
	value  any
}

func newMemory(limit int) *memory {
	return &memory{entries: map[memoryKey]*list.Element{}, limit: limit}
}

// remember returns the value that has a kind and a name, which the caller must not change. If there is none, work
// gives it and its size, while other callers wait. An error is not remembered.
func remember[T any](m *memory, kind, name string, work func() (T, int, error)) (T, error) {
	e := m.use(memoryKey{kind, name})
	e.making.Lock()
	defer e.making.Unlock()
	if e.value != nil {
		return e.value.(T), nil
	}
	value, size, err := work()
	if err != nil {
		m.charge(e, 0)
		return value, err
	}
	e.value = value
	m.charge(e, size)
	return value, nil
}

func (m *memory) use(key memoryKey) *entry {
	m.mu.Lock()
	defer m.mu.Unlock()
	element := m.entries[key]
	if element == nil {
		size := entryBytes + len(key.name)
		element = m.recent.PushFront(&entry{key: key, size: size})
		m.entries[key], m.size = element, m.size+size
	}
	m.recent.MoveToFront(element)
	return element.Value.(*entry)
}

func (m *memory) charge(e *entry, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if element := m.entries[e.key]; element != nil && element.Value == e {
		e.size, m.size = e.size+size, m.size+size
	}
	for m.size > m.limit {
		oldest := m.recent.Remove(m.recent.Back()).(*entry)
		delete(m.entries, oldest.key)
		m.size -= oldest.size
	}
}
