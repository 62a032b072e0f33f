package engine_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	. "github.com/segivf/segivf"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
)

// unsealed and resealed follow docs/formats/segment.md rather than the code.
func unsealed(file []byte) (body, meta []byte) {
	end := len(file) - 24
	start := end - int(binary.LittleEndian.Uint64(file[end:]))
	return bytes.Clone(file[:start]), bytes.Clone(file[start:end])
}

func resealed(body, meta []byte) []byte {
	tail := binary.LittleEndian.AppendUint64(bytes.Clone(meta), uint64(len(meta)))
	tail = binary.LittleEndian.AppendUint64(tail, xxhash.Sum64(body))
	return binary.LittleEndian.AppendUint64(slices.Concat(body, tail), xxhash.Sum64(slices.Concat(body[:64], tail)))
}

// sections returns the offset and length of each section that a file's metadata lists.
func sections(meta []byte) (spans [][2]int) {
	for _, pair := range regexp.MustCompile(`\[\d+,[1-9]\d*]`).FindAll(meta, -1) {
		var s [2]int
		if json.Unmarshal(pair, &s) == nil {
			spans = append(spans, s)
		}
	}
	return spans
}

var (
	jsonValue = regexp.MustCompile(`-?\b\d[\d.e+-]*\b|true|false|null|"[^"]*"[,}]`)
	cellsSum  = regexp.MustCompile(`"cells":\{"at":\[(\d+),(\d+)],"version":1,"sum":"([0-9a-f]{16})"`)
	oddValues = []string{
		"0", "1", "-1", "2", "63", "64", "4096", "2147483648", "9223372036854775807", "1e38",
		"true", "false", "null", `""`, `"b"`, `"AAAA"`,
	}
)

// fuzzFile changes the largest file of one kind, and mends every checksum that covers the change:
// it puts patch somewhere in a section, and text in place of one of the metadata's values.
// Whatever opens must then be read, changed and merged without a panic or a leak.
func fuzzFile(f *testing.F, ending string, seeds int, prepare func(*rig)) {
	r := newRig(f, func(o *Options) { o.NoCentre = true })
	prepare(r)
	ok(f, r.Close())
	files, name := r.fault.Contents(), ""
	for file, data := range files {
		if filepath.Ext(file) == ending && len(data) > len(files[name]) {
			name = file
		}
	}
	body, meta := unsealed(files[name])
	if !bytes.Equal(resealed(body, meta), files[name]) {
		f.Fatal("the envelope differs from its description")
	}
	spans, values := append(sections(meta), [2]int{0, 64}), jsonValue.FindAllIndex(meta, -1)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range seeds {
		if i%2 == 0 && ending != segment.ManifestFile {
			filler := []byte{0, 0xff, 0x7f, byte(random.Uint32())}[random.IntN(4)]
			patch := bytes.Repeat([]byte{filler}, 1<<random.IntN(8))
			f.Add(uint8(i/2), random.Uint32()>>random.IntN(32), patch, uint16(0), "")
		} else {
			f.Add(uint8(0), uint32(0), []byte{}, uint16(random.Uint32()), oddValues[random.IntN(len(oddValues))])
		}
	}
	f.Fuzz(func(t *testing.T, section uint8, at uint32, patch []byte, value uint16, text string) {
		body, meta := bytes.Clone(body), bytes.Clone(meta)
		s, v := spans[int(section)%len(spans)], values[int(value)%len(values)]
		copy(body[s[0]+int(at)%s[1]:], patch)
		for _, m := range cellsSum.FindAllSubmatch(meta, -1) {
			from, _ := strconv.Atoi(string(m[1]))
			size, _ := strconv.Atoi(string(m[2]))
			copy(m[3], segment.ID(xxhash.Sum64(body[from:][:size])).String())
		}
		if end := v[1]; text != "" {
			if meta[v[0]] == '"' {
				end--
			}
			meta = slices.Concat(meta[:v[0]], []byte(text), meta[end:])
		}
		changed := maps.Clone(files)
		changed[name] = resealed(body, meta)
		if ending == segment.SegmentFile {
			editManifest(t, changed, func(m *segment.Manifest) { m.Entries[0].Size = int64(len(changed[name])) })
		}
		dir := faultdir.From(changed)
		if ix, err := openIn(dir, Options{}); err == nil {
			var b Batch
			b.EditWhere(IDs(idOf(1), idOf(55)), addToN)
			b.Upsert(factOf(1).doc("new"))
			_, _, _, _ = exercise(ix), ix.Check(bg), ix.Write(bg, &b), ix.Compact(bg, 1)
			_, _ = exercise(ix), ix.Close()
		}
		ok(t, dir.Leaks())
	})
}

func editManifest(t testing.TB, files map[string][]byte, do func(*segment.Manifest)) {
	m, err := segment.LatestManifest(faultdir.From(files), "")
	ok(t, err)
	do(m)
	var out bytes.Buffer
	ok(t, m.Write(&out))
	files[m.Name] = out.Bytes()
}

// cellsAndRaw leaves one segment with a clustered column and a raw one, and a few deletes.
func cellsAndRaw(r *rig) {
	r.apply(func(e *edit) {
		for i := range 1101 {
			e.put(idOf(i), fact{a: i, b: i % 10 / 9 * i, n: i % 20})
		}
	})
	r.commit()
	r.drop(3, 9)
}

func FuzzSegment(f *testing.F) { fuzzFile(f, segment.SegmentFile, sized(200, 6), cellsAndRaw) }

func FuzzManifest(f *testing.F) { fuzzFile(f, segment.ManifestFile, sized(100, 4), cellsAndRaw) }

func FuzzDeletes(f *testing.F) { fuzzFile(f, segment.DeletesFile, sized(24, 2), everyKindOfFile) }

// FuzzEnvelope puts any bytes in the place of each file.
func FuzzEnvelope(f *testing.F) {
	r := newRig(f)
	r.fill(0, 3, 0)
	ok(f, r.Close())
	files := r.fault.Contents()
	for _, data := range files {
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for name, sound := range files {
			if changed := maps.Clone(files); !bytes.HasPrefix(data, sound) {
				changed[name] = data
				if err := r.storedDiffers(faultdir.From(changed)); err == nil {
					t.Errorf("%q passed for %s", data, name)
				}
			}
		}
	})
}

// FuzzLog changes the body of a log's last record, and mends its checksum as docs/formats/log.md has it.
func FuzzLog(f *testing.F) {
	r, ends, _ := threeRecords(f)
	files, name, random := r.fault.Contents(), r.logOf(), rand.New(rand.NewPCG(1, 1))
	for range sized(150, 6) {
		f.Add(uint16(random.Uint32()>>random.IntN(32)), []byte{[]byte{0, 1, 2, 0x7f, 0xff}[random.IntN(5)]})
	}
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		log := bytes.Clone(files[name][:ends[2]-8])
		body := log[ends[1]+12:]
		copy(body[int(at)%len(body):], patch)
		dir := faultdir.From(replacing(files, name, binary.LittleEndian.AppendUint64(log, xxhash.Sum64(log[ends[1]:]))))
		ix, err := openIn(dir, Options{})
		if err == nil {
			if ix.Stats().Generation < r.Stats().Generation-1 {
				t.Error("earlier records were lost")
			}
			_, _, _ = exercise(ix), ix.Compact(bg, 1), ix.Close()
		} else if !names(err, name) {
			t.Errorf("Open gave %v", err)
		}
		ok(t, dir.Leaks())
	})
}

// FuzzTenants is FuzzSegment for a segment whose tenants have cells.
func FuzzTenants(f *testing.F) {
	fuzzFile(f, segment.SegmentFile, sized(100, 4), func(r *rig) {
		ok(f, r.SetTenant(bg, "n"))
		r.apply(func(e *edit) {
			for i := range 1101 {
				e.put(idOf(i), fact{a: i, n: i % 6})
			}
		})
	})
}
