package ranges_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cespare/xxhash/v2"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
)

const (
	small = 1 << 20 // a twentieth of the corpus
	large = 1 << 30
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute/2 {
			t.Fatal("still not so:", what)
		}
	}
}

// evictsBlocks says whether the system can free parts of an open file.
const evictsBlocks = runtime.GOOS == "linux" || runtime.GOOS == "darwin"

// emptied waits until a cache of size 0 has dropped all that it can.
func (r *rig) emptied(t *testing.T) {
	t.Helper()
	eventually(t, "the cache is empty", func() bool {
		return !evictsBlocks || r.cache.Stats().Used <= iopath.SmallExtent
	})
}

// A cache of size 0 fetches nothing ahead and keeps nothing, so each read finds zeros wherever it did not ask.
func TestEveryReadAsksForItsBytes(t *testing.T) {
	local, rig := openLocal(t, corpus(t), readOnly), newRig(t, corpus(t), iopath.CacheConfig{})
	remote := rig.open(t, readOnly)
	for _, r := range reads(1) {
		rig.emptied(t)
		before := rig.cache.Stats()
		if err := r.agrees(bg, t, remote, local); err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
		if evictsBlocks && rig.cache.Stats().Requests == before.Requests {
			t.Errorf("%s made no request, and so shows nothing", r.name)
		}
	}
}

// unreliable fails, cuts short, stalls or garbles about one request in so many.
func unreliable(seed uint64, oneIn int) meddler {
	var count atomic.Uint64
	return func(ctx context.Context, data []byte) (io.Reader, error) {
		random := rand.New(rand.NewPCG(seed, count.Add(1)))
		part := bytes.NewReader(data[:random.IntN(len(data))])
		switch random.IntN(5 * oneIn) {
		case 0:
			return nil, errors.New("the store is busy")
		case 1:
			return part, nil
		case 2:
			return io.MultiReader(part, iotest.ErrReader(io.ErrUnexpectedEOF)), nil
		case 3:
			<-ctx.Done()
			return nil, ctx.Err()
		case 4:
			data[random.IntN(len(data))] ^= 1
		}
		return bytes.NewReader(data), nil
	}
}

func TestIndexesShareASmallCacheOverAnUnreliableStore(t *testing.T) {
	config := iopath.CacheConfig{Size: small, Stall: 50 * time.Millisecond}
	local, rig := openLocal(t, corpus(t), readOnly), newRig(t, corpus(t), config)
	other := *rig
	other.LogDir = iopath.OS(copyOf(t, corpus(t))).(iopath.LogDir)
	indexes := []*Index{rig.open(t, readOnly), other.open(t, Options{ReadOnly: true, Reads: iopath.Ring})}
	rig.meddle(unreliable(1, 25))
	var readers sync.WaitGroup
	var answers atomic.Int64
	const workers = 4
	for worker := range workers {
		readers.Go(func() {
			for i, r := range reads(uint64(worker)) {
				if i%2 == worker/2 && r.agrees(bg, t, indexes[worker%2], local) == nil {
					answers.Add(1)
				}
			}
		})
	}
	readers.Wait()
	stats := rig.cache.Stats()
	if int(answers.Load()) < len(reads(0)) || stats.Failures == 0 || evictsBlocks && stats.EvictedBytes < 4*small {
		t.Errorf("%d answers, with %+v", answers.Load(), stats)
	}
}

// breakEachRound runs every read again and again on an empty cache. The store does broken in place of the requests
// after the first few, and after more each time, until the read no longer meets that.
func breakEachRound(t *testing.T, want error, broken func(ctx context.Context, cancel func()) error) {
	local, rig := openLocal(t, corpus(t), readOnly), newRig(t, corpus(t), iopath.CacheConfig{Stall: time.Minute})
	remote := rig.open(t, readOnly)
	for _, r := range reads(2) {
		for sound, err := int64(0), want; err != nil; sound = 1 + 4*sound {
			rig.emptied(t)
			ctx, cancel := context.WithCancel(bg)
			over, end := context.WithCancel(bg)
			var requests atomic.Int64
			rig.meddle(func(request context.Context, data []byte) (io.Reader, error) {
				if requests.Add(1) <= sound || over.Err() != nil {
					return bytes.NewReader(data), nil
				}
				request, stop := context.WithCancel(request)
				defer context.AfterFunc(over, stop)()
				return bytes.NewReader(data), broken(request, cancel)
			})
			err = r.agrees(ctx, t, remote, local)
			if err != nil && (!errors.Is(err, want) || errors.Is(err, ErrCorrupt) || errors.Is(err, ErrInvalid)) {
				t.Fatalf("%s, after %d requests: %v", r.name, sound, err)
			}
			end()
			cancel()
			if testing.Short() && sound > 3 {
				break
			}
		}
	}
}

func TestAFailedRequestIsAnErrorAndLeavesNoTrace(t *testing.T) {
	breakEachRound(t, fs.ErrPermission, func(context.Context, func()) error { return fs.ErrPermission })
}

func TestAContextEndsEveryWait(t *testing.T) {
	breakEachRound(t, context.Canceled, func(request context.Context, cancel func()) error {
		cancel()
		select {
		case <-request.Done():
		case <-time.After(30 * time.Second):
			t.Error("a read went on waiting")
		}
		return nil
	})
}

func TestLongReadsKeepToTheSize(t *testing.T) {
	if !evictsBlocks {
		t.Skip("open files stay whole here")
	}
	const size = small / 4
	rig := newRig(t, corpus(t), iopath.CacheConfig{Size: size})
	remote := rig.open(t, readOnly)
	eventually(t, "the cache keeps to its size", func() bool { return rig.cache.Stats().Used <= size })
	_, err := remote.Search(bg, Query{Vector: docOf(0).Vector, K: 1, Exact: true})
	ok(t, err)
	before := rig.cache.Stats().FetchedBytes
	rig.meddle(func(_ context.Context, data []byte) (io.Reader, error) {
		if used := rig.cache.Stats().Used; used > 3*size {
			t.Errorf("a cache of %d bytes uses %d", size, used)
		}
		return bytes.NewReader(data), nil
	})
	_, err = remote.Search(bg, Query{Vector: docOf(0).Vector, K: 1, Exact: true})
	ok(t, err)
	_, err = first(rows, remote.Scroll(bg, Scroll{}))
	ok(t, err)
	if fetched := rig.cache.Stats().FetchedBytes - before; fetched < 8*size {
		t.Errorf("only %d bytes were fetched", fetched)
	}
}

func TestTheCacheFillsAndOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	config := iopath.CacheConfig{Dir: t.TempDir(), Size: large}
	local, rig := openLocal(t, corpus(t), readOnly), newRig(t, corpus(t), config)
	remote := rig.open(t, readOnly)
	eventually(t, "the cache is full", func() bool { return rig.cache.Stats().Missing == 0 })
	answersAlone := func(cache *iopath.Cache, remote *Index, requests int64) {
		t.Helper()
		for _, r := range reads(3) {
			if r.name != "check" {
				ok(t, r.agrees(bg, t, remote, local))
			}
		}
		if more := cache.Stats().Requests - requests; more != 0 {
			t.Errorf("a full cache made %d requests", more)
		}
	}
	answersAlone(rig.cache, remote, rig.cache.Stats().Requests)

	config.NoFill = true
	beside := newRig(t, corpus(t), config)
	answersAlone(beside.cache, beside.open(t, readOnly), 0)
	ok(t, remote.Close())
	rig.cache.Close()
	after := newRig(t, corpus(t), config)
	answersAlone(after.cache, after.open(t, readOnly), 0)
}

// A crash can leave anything in the cache's files. Here, what a read does not ask for is not zeros.
func TestNothingInTheCacheIsBelievedUnchecked(t *testing.T) {
	config := iopath.CacheConfig{Dir: t.TempDir(), Size: large, NoFill: true}
	local, random := openLocal(t, corpus(t), readOnly), rand.NewChaCha8([32]byte{})
	for turn, wreck := range []func(data []byte) []byte{
		func(data []byte) []byte { _, _ = random.Read(data); return data },
		func(data []byte) []byte { return data[:len(data)/2] },
		func(data []byte) []byte {
			for at := 100; at < len(data); at += 3 * iopath.BlockSize {
				data[at]++
			}
			return data
		},
		nil,
	} {
		rig := newRig(t, corpus(t), config)
		remote := rig.open(t, readOnly)
		for i, r := range reads(4) {
			if turn == 1 || i%4 == turn { // the second turn meets the noise
				ok(t, r.agrees(bg, t, remote, local))
			}
		}
		ok(t, remote.Close())
		rig.cache.Close()
		files, _ := filepath.Glob(filepath.Join(config.Dir, "*"))
		if len(files) == 0 {
			t.Fatal("the cache kept no file")
		}
		for i := 0; wreck != nil && i < len(files); i++ {
			rewrite(t, files[i], wreck)
		}
	}
}

func TestAWarmSearchAllocatesNoMore(t *testing.T) {
	local := openLocal(t, corpus(t), readOnly)
	remote := newRig(t, corpus(t), iopath.CacheConfig{Size: large, NoFill: true}).open(t, readOnly)
	q := Query{Vector: docOf(1).Vector, K: 10}
	least := func(ix *Index) float64 { // the race detector empties pools at random
		allocations := math.Inf(1)
		for range 30 {
			allocations = min(allocations, testing.AllocsPerRun(1, func() {
				_, err := ix.Search(bg, q)
				ok(t, err)
			}))
		}
		return allocations
	}
	if got, want := least(remote), least(local); got > want {
		t.Errorf("%v allocations, and %v on a disk", got, want)
	}
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	ok(t, err)
	ok(t, os.WriteFile(path, change(data), 0o600))
}

func largestSegment(ix *Index) string {
	return slices.MaxFunc(ix.Stats().Segments, func(a, b SegmentStats) int { return a.Rows - b.Rows }).File
}

func TestDamageInTheStoreIsReported(t *testing.T) {
	t.Parallel()
	dir := copyOf(t, corpus(t))
	warm := newRig(t, dir, iopath.CacheConfig{Size: large, NoFill: true}).open(t, readOnly)
	_, err := first(rows, warm.Scroll(bg, Scroll{WithFields: true}))
	ok(t, err)
	rewrite(t, filepath.Join(dir, largestSegment(warm)), func(data []byte) []byte {
		data[bytes.Index(data, []byte(docOf(6001).Fields["body"].(string)))]++
		return data
	})
	if err := warm.Check(bg); !errors.Is(err, ErrCorrupt) {
		t.Errorf("Check, with sound bytes in the cache: %v", err)
	}
	cold := newRig(t, dir, iopath.CacheConfig{}).open(t, readOnly)
	if d, err := cold.Get(bg, idOf(6001)); !errors.Is(err, ErrCorrupt) {
		t.Errorf("Get gives %v and %v", d.Fields, err)
	}
}

func TestAWriterStartsWithAnEmptyDisk(t *testing.T) {
	t.Parallel()
	rig := newRig(t, copyOf(t, corpus(t)), iopath.CacheConfig{Size: small})
	remote, local := rig.open(t, Options{}), openLocal(t, copyOf(t, corpus(t)), Options{})
	var batch Batch
	batch.Upsert(docs(rows-100, rows+100)...)
	batch.Delete(ids(1, rows, 506)...)
	batch.DeleteWhere(And(Eq("tag", 7), Contains("body", "11"), Gt("n", rows)))
	batch.EditWhere(And(Eq("tag", 8), Lt("n", 1000)), func(fields map[string]any) error {
		fields["tag"] = 9
		return nil
	})
	ok(t, errors.Join(local.Write(bg, &batch), local.Refresh(bg)))
	for _, step := range []func(*Index) error{
		func(ix *Index) error { return ix.Write(bg, &batch) },
		func(ix *Index) error { return ix.Commit(bg) },
		func(ix *Index) error { return ix.Compact(bg, 1) },
	} {
		rig.meddle(func(context.Context, []byte) (io.Reader, error) { return nil, fs.ErrPermission })
		if err := step(remote); !errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrCorrupt) {
			t.Fatalf("without a store: %v", err)
		}
		rig.stopMeddling()
		ok(t, step(remote))
	}
	everything := read{"a scroll", func(ctx context.Context, ix *Index) (any, error) {
		return first(2*rows, ix.Scroll(ctx, Scroll{WithFields: true, WithVectors: true}))
	}}
	ok(t, remote.Close())
	written := openLocal(t, rig.Path(""), readOnly)
	ok(t, errors.Join(written.Check(bg), everything.agrees(bg, t, written, local)))
}

// withoutSums hides a segment's sums, as if an earlier release had written it.
func withoutSums(data []byte) []byte {
	end := len(data) - 24
	meta := data[end-int(binary.LittleEndian.Uint64(data[end:])) : end+16]
	copy(meta[bytes.Index(meta, []byte(`"sums"`)):], `"none"`)
	binary.LittleEndian.PutUint64(data[end+16:], xxhash.Sum64(slices.Concat(data[:64], meta)))
	return data
}

func TestSegmentsWithoutSums(t *testing.T) {
	t.Parallel()
	dir, local := copyOf(t, corpus(t)), openLocal(t, corpus(t), readOnly)
	rewrite(t, filepath.Join(dir, largestSegment(local)), withoutSums)
	allAgree(t, 5, newRig(t, dir, iopath.CacheConfig{Size: 4 * small}).open(t, readOnly), local)

	frozen, _ := filepath.Glob("../../testdata/frozen/v1/indexes/*/*.manifest")
	if len(frozen) == 0 {
		t.Fatal("there is no index of the first release")
	}
	for _, manifest := range frozen {
		dir := filepath.Dir(manifest)
		remote, local := newRig(t, dir, iopath.CacheConfig{}).open(t, readOnly), openLocal(t, dir, readOnly)
		for name, column := range local.Columns() {
			q := Query{Vector: near(rand.New(rand.NewPCG(1, 1)), column.Dim), Column: name, K: 5, WithFields: true}
			search := func(ctx context.Context, ix *Index) (any, error) { return ix.Search(ctx, q) }
			ok(t, read{fmt.Sprint(dir, name), search}.agrees(bg, t, remote, local))
		}
	}
}
