package iopath

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// unlimited is a number of bytes that no machine has, and that is safe to add to.
const unlimited = 1 << 60

// A reading is the state of memory at one moment.
type reading struct {
	room         int64   // bytes that are free or hold cached files
	includesPins bool    // room counts this process's pinned copies as free
	pressure     float64 // PSI "some avg10", in per cent
	faults       int64   // major faults of this process so far
}

// memoryFiles reads the limits and pressure that Linux puts on this process.
// Any file may be missing, and then sets no limit.
type memoryFiles struct {
	root       fs.FS
	membership string   // the /proc/self/cgroup from which v1 and v2 were found
	v1, v2     []string // the process's cgroup, then its visible ancestors
}

func (m *memoryFiles) read() reading {
	if membership := m.text("proc/self/cgroup"); membership != m.membership {
		m.membership = membership
		m.v1, m.v2 = findCgroups(membership, m.text("proc/self/mountinfo"))
	}
	now := reading{room: unlimited, pressure: m.pressure()}
	if kib, ok := field(m.text("proc/meminfo"), "MemAvailable:"); ok {
		now.room = kib << 10
	}
	for _, dir := range m.v2 {
		if limit := min(m.limit(dir, "memory.max"), m.limit(dir, "memory.high")); limit < unlimited {
			cached := sum(m.text(dir, "memory.stat"), "active_file", "inactive_file", "slab_reclaimable")
			now.room = min(now.room, m.left(limit, cached, dir, "memory.current"))
		}
	}
	for _, dir := range m.v1 {
		// This limit takes in the ancestors that a container can't see.
		stat := m.text(dir, "memory.stat")
		if limit, ok := field(stat, "hierarchical_memory_limit"); ok && limit < unlimited {
			cached := sum(stat, "total_active_file", "total_inactive_file")
			now.room = min(now.room, m.left(limit, cached, dir, "memory.usage_in_bytes"))
		}
	}
	return now
}

// left returns what remains of a cgroup's limit once its cache is given up.
func (m *memoryFiles) left(limit, cached int64, dir, usageFile string) int64 {
	usage, _ := strconv.ParseInt(m.text(dir, usageFile), 10, 64)
	return max(0, limit-max(0, usage-cached))
}

func (m *memoryFiles) limit(dir, name string) int64 {
	limit, err := strconv.ParseInt(m.text(dir, name), 10, 64)
	if err != nil {
		return unlimited
	}
	return limit
}

func (m *memoryFiles) pressure() float64 {
	if len(m.v2) > 0 {
		if percent, ok := parsePressure(m.text(m.v2[0], "memory.pressure")); ok {
			return percent
		}
	}
	percent, _ := parsePressure(m.text("proc/pressure/memory"))
	return percent
}

func (m *memoryFiles) text(name ...string) string {
	data, _ := fs.ReadFile(m.root, path.Join(name...))
	return strings.TrimSpace(string(data))
}

func parsePressure(text string) (float64, bool) {
	_, rest, _ := strings.Cut(text, "some avg10=")
	number, _, _ := strings.Cut(rest, " ")
	percent, err := strconv.ParseFloat(number, 64)
	return percent, err == nil
}

// field returns the number that follows key at the start of a line.
func field(text, key string) (int64, bool) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, key+" "); ok {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(number, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}

func sum(text string, keys ...string) (total int64) {
	for _, key := range keys {
		n, _ := field(text, key)
		total += n
	}
	return total
}

// findCgroups returns the directories of the process's memory cgroups, from its
// own upwards. A system in hybrid mode has both kinds.
func findCgroups(membership, mountinfo string) (v1, v2 []string) {
	for line := range strings.Lines(membership) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(parts) < 3:
		case parts[1] == "":
			v2 = cgroupDirs(mountinfo, "cgroup2", parts[2])
		case listsMemory(parts[1]):
			v1 = cgroupDirs(mountinfo, "cgroup", parts[2])
		}
	}
	return v1, v2
}

func listsMemory(list string) bool { return slices.Contains(strings.Split(list, ","), "memory") }

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func cgroupDirs(mountinfo, kind, cgroup string) []string {
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || source[0] != kind || kind == "cgroup" && !listsMemory(source[2]) {
			continue
		}
		// A container's mount shows only the tree below root.
		root, point := mountEscapes.Replace(mount[3]), mountEscapes.Replace(mount[4])
		below, ok := strings.CutPrefix(cgroup+"/", strings.TrimSuffix(root, "/")+"/")
		if !ok || strings.HasPrefix(below, "../") {
			continue
		}
		var dirs []string
		for below = path.Join("/", below); ; below = path.Dir(below) {
			dirs = append(dirs, path.Join(".", point, below))
			if below == "/" {
				return dirs
			}
		}
	}
	return nil
}
