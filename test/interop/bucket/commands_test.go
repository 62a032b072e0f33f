package bucket_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bucket"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/test/ledger"
	"github.com/segivf/segivf/test/s3test"
)

// A shell runs the command in a folder of its own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, endpoint string) shell {
	sh := shell{t, t.TempDir(), append(os.Environ(), s3test.Env(endpoint)...)}
	for name, rows := range map[string]string{
		"one.jsonl": `{"id":"a","vector":[1,0],"lang":"en"}` + "\n" + `{"id":"b","vector":[0,1],"lang":"de"}`,
		"two.jsonl": `{"id":"c","vector":[1,1],"lang":"en"}`,
		"bad.jsonl": `{"id":"c","vector":[1,1]}` + "\n" + `{"id":"d","vector":[1]}`,
	} {
		ok(t, os.WriteFile(filepath.Join(sh.dir, name), []byte(rows), 0o600))
	}
	return sh
}

func (sh shell) with(setting string) shell {
	sh.env = append(sh.env[:len(sh.env):len(sh.env)], setting)
	return sh
}

// run returns all that the command prints. @ stands for the test's folder in the bucket.
func (sh shell) run(line string) (string, error) {
	sh.t.Helper()
	path, err := program()
	ok(sh.t, err)
	cmd := exec.Command(path, strings.Fields(strings.ReplaceAll(line, "@", "s3://"+folder(sh.t)))...)
	cmd.Dir, cmd.Env = sh.dir, sh.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (sh shell) prints(line, want string) string {
	sh.t.Helper()
	out, err := sh.run(line)
	if err != nil || !strings.Contains(out, want) {
		sh.t.Fatalf("%s: %v, and no %q in:\n%s", line, err, want, out)
	}
	return out
}

func (sh shell) fails(line, want string) {
	sh.t.Helper()
	out, err := sh.run(line)
	if err == nil || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 || strings.Contains(out, "-secret") {
		sh.t.Errorf("%s: %v, and not one line with %q and no secret:\n%s", line, err, want, out)
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	sh := newShell(t, endpoint)
	sh.fails("stats @/index", "no index in s3://")
	if out, err := sh.run("add @/index bad.jsonl"); err == nil || !strings.Contains(out, "line 2") {
		t.Errorf("a bad row: %v\n%s", err, out)
	}
	sh.fails("stats @/index", "no index in s3://") // the run that failed has deleted it
	sh.prints("add @/index one.jsonl", "holds 2 rows")
	sh.prints("backup @/index @/backup --keep 2", "as generation")
	sh.prints("add @/index two.jsonl --cache-dir cache", "holds 3 rows")
	sh.prints("search @/index --id a -k 2 --cache-dir cache --cache-size 64", " c ")
	sh.prints("get @/index b", `"de"`)
	sh.prints("delete @/index b", "deleted 1 row")
	sh.prints("delete @/index a", "deleted 1 row")
	sh.prints("compact @/index --grace 0", "now 1 row in 1 segment")
	files, err := s3test.Store(t, endpoint).List(t.Context(), folder(t)+"/index/data")
	if len(files) != 1 || err != nil {
		t.Errorf("one segment has the objects %v, %v", files, err)
	}
	sh.prints("export @/index - --format jsonl", `"c"`)
	sh.prints("check @/index --salvage @/rescued", "saved 1 row")

	sh.prints("backup @/index @/backup --keep 2", "copied 1 row")
	list := strings.Split(sh.prints("backup @/backup --list", "generation"), "\n")
	sh.prints("backup @/backup restored --generation "+strings.Fields(list[2])[0], "copied 2 rows")
	sh.prints("check restored", "ok: 2 rows")
	sh.prints("backup restored @/uploaded", "copied 2 rows")
	sh.prints("check @/uploaded", "ok: 2 rows")

	ix, err := locate(t, endpoint).Join("index").Open(t.Context(), segivf.Options{})
	ok(t, err)
	sh.prints("stats @/index", "rows")
	sh.fails("add @/index one.jsonl", "give --take-over")
	sh.prints("add @/index one.jsonl --take-over", "holds 3 rows")
	ok(t, ix.Delete(t.Context(), "a"))
	if err := ix.Close(); !errors.Is(err, segivf.ErrTakenOver) {
		t.Errorf("the first writer's commit: %v", err)
	}
}

func TestWrongSettingsGiveOneLine(t *testing.T) {
	t.Parallel()
	proxy := s3test.NewProxy(t, endpoint, 0)
	sh := newShell(t, proxy.URL)
	for _, line := range []string{"add @ one.jsonl", "stats @"} {
		sh.with("AWS_SECRET_ACCESS_KEY=wrong-secret").fails(line, "refuses the credentials")
		sh.with("AWS_ACCESS_KEY_ID=wrong-key").fails(line, "refuses the credentials")
		sh.with("AWS_ACCESS_KEY_ID=").with("AWS_SECRET_ACCESS_KEY=").fails(line, "no working AWS credentials")
		sh.fails(strings.Replace(line, "@", "s3://missing/index", 1), "the bucket does not exist")
	}
	proxy.SetFaults(func(s3test.Request) s3test.Fault { return s3test.Unconditional })
	sh.fails("add @ one.jsonl", "lacks conditional puts")
}

func TestPython(t *testing.T) {
	if os.Getenv("SEGIVF_PYTHON") == "" {
		t.Fatal("SEGIVF_PYTHON names no Python that has the package")
	}
	t.Parallel()
	const script = `
import sys, segivf
index, backup = sys.argv[1] + "/index", sys.argv[1] + "/backup"
first = segivf.open(index, dim=2, cache_dir="cache", cache_size=64)
first.upsert(["a"], [[1, 0]])
first.commit()
with segivf.open(index, take_over=True) as second:
    second.upsert(["b"], [[0, 1]])
    second.commit()
    second.backup(backup, keep=2)
first.upsert(["c"], [[1, 1]])
try:
    with first:
        first.commit()
except segivf.LockedError:
    with segivf.open(backup, read_only=True) as copy:
        print([hit.id for hit in copy.search([0, 1], k=5)])
`
	sh := newShell(t, endpoint)
	cmd := exec.Command(os.Getenv("SEGIVF_PYTHON"), "-B", "-c", script, "s3://"+folder(t))
	cmd.Dir, cmd.Env = sh.dir, sh.env
	if out, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != "['b', 'a']" {
		t.Errorf("%v\n%s", err, out)
	}
}

const book = ledger.Ledger(7)

// writeForEver is the child of TestAWriterIsKilledAndLosesItsDisk. It prints each step that is acknowledged.
func writeForEver(address string) error {
	ctx := context.Background()
	at, err := bucket.Locate(ctx, address)
	if err != nil {
		return err
	}
	at.TakeOver = true
	ix, err := at.Open(ctx, ledger.Options())
	if err != nil {
		return err
	}
	step, err := book.Read(ctx, ix)
	for ; err == nil; err = book.Commit(ctx, ix, step) {
		_, _ = fmt.Println(step) // which ends the process if its parent has gone
		step++
	}
	return err
}

func TestAWriterIsKilledAndLosesItsDisk(t *testing.T) {
	t.Parallel()
	proxy, acknowledged := s3test.NewProxy(t, endpoint, 0), 0
	// The first writers die as they open the index, and the others as they write.
	for _, lastRequest := range []int{3, 4, 9, 2, 5, 6, 12, 17, 26, 39} {
		disk := t.TempDir()
		var complaints bytes.Buffer
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), s3test.Env(proxy.URL)...)
		cmd.Env = append(cmd.Env, "TMPDIR="+disk, writerVariable+"=s3://"+folder(t))
		cmd.Stderr = &complaints
		out, err := cmd.StdoutPipe()
		ok(t, err)
		first, started := len(proxy.Requests()), make(chan struct{})
		var killed sync.Once
		proxy.SetFaults(func(r s3test.Request) s3test.Fault {
			if r.Number >= first+lastRequest { // this one still reaches the store
				<-started
				killed.Do(func() { _ = cmd.Process.Kill() })
			}
			return s3test.None
		})
		ok(t, cmd.Start())
		close(started)
		acknowledged = max(acknowledged, lastNumber(out))
		_ = cmd.Wait()
		if complaints.Len() > 0 {
			t.Fatalf("the writer has failed: %s", &complaints)
		}
		ok(t, os.RemoveAll(disk))
		step, err := book.Stored(t.Context(), locate(t, endpoint))
		if acknowledged == 0 && errors.Is(err, segivf.ErrNoIndex) {
			continue
		}
		if err != nil || step < acknowledged || step > acknowledged+1 {
			t.Fatalf("after step %d was acknowledged, the bucket has step %d: %v", acknowledged, step, err)
		}
	}
	if acknowledged < 10 {
		t.Errorf("only %d steps were acknowledged", acknowledged)
	}
}

func lastNumber(out io.Reader) (last int) {
	for lines := bufio.NewScanner(out); lines.Scan(); {
		last, _ = strconv.Atoi(lines.Text())
	}
	return last
}

func TestAStandbyReplacesAPausedWriter(t *testing.T) {
	t.Parallel()
	ctx, proxy := t.Context(), s3test.NewProxy(t, endpoint, 0)
	write := func(at segivf.Location, step int) (*segivf.Index, *remote.Lease) {
		config := remote.LeaseConfig{Duration: 300 * time.Millisecond, Wait: true}
		lease, err := hidden.Of(&at).Place(at.Path).TakeLease(ctx, config)
		ok(t, err)
		t.Cleanup(func() { _ = lease.Release(context.Background()) })
		hidden.Of(&at).Lease, at.Grace = lease, time.Nanosecond
		ix, err := at.Open(ctx, ledger.Options())
		ok(t, err)
		ok(t, book.Commit(ctx, ix, step))
		return ix, lease
	}
	first, lease := write(locate(t, proxy.URL), 1)
	held, resumed := make(chan struct{}), make(chan struct{})
	hold, resume := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(resumed) })
	defer resume()
	proxy.SetFaults(func(s3test.Request) s3test.Fault {
		hold()
		<-resumed
		return s3test.None
	})
	late := make(chan error)
	go func() { late <- book.Commit(ctx, first, 9) }()
	<-held
	second, _ := write(locate(t, endpoint), 2)
	ok(t, second.Close()) // which removes the old commits
	resume()
	if err := <-late; !errors.Is(err, segivf.ErrTakenOver) {
		t.Errorf("the paused commit: %v", err)
	}
	<-lease.Lost()
	_ = first.Close()
	if step, err := book.Stored(ctx, locate(t, endpoint)); step != 2 || err != nil {
		t.Errorf("the bucket has step %d: %v", step, err)
	}
}
