package bucket_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf/test/s3test"
)

// served is a process of segivf serve, with a disk of its own.
type served struct {
	*exec.Cmd
	url, disk string
}

func serve(t testing.TB, endpoint, address string, flags ...string) served {
	t.Helper()
	path, err := program()
	ok(t, err)
	s := served{disk: t.TempDir()}
	flags = append(flags, "--listen", "127.0.0.1:0", "--grpc-listen", "off", "--cache-dir", s.disk)
	s.Cmd = exec.Command(path, append([]string{"serve", address}, flags...)...)
	s.Env = s3test.Env(endpoint)
	logs, err := s.StderrPipe()
	ok(t, err)
	ok(t, s.Start())
	lines, read := bufio.NewScanner(logs), make(chan struct{})
	for s.url == "" && lines.Scan() {
		var line struct{ URL string }
		_ = json.Unmarshal(lines.Bytes(), &line)
		s.url = line.URL
	}
	go func() {
		defer close(read)
		for lines.Scan() {
			if strings.Contains(lines.Text(), s3test.Secret) {
				t.Errorf("the log has the secret: %s", lines.Text())
			}
		}
	}()
	t.Cleanup(func() {
		_ = s.Process.Kill()
		<-read
		_ = s.Wait()
	})
	if s.url == "" {
		t.Fatal("the server did not start")
	}
	return s
}

// ask returns the body of a successful answer, or "".
func (s served) ask(route, body string) string {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequest(method, s.url+path, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(text)
}

func (s served) create(t testing.TB) {
	t.Helper()
	if s.ask("PUT /collections/c", `{"vectors":{"size":2,"distance":"Euclid"}}`) == "" {
		t.Fatal("the collection was not made")
	}
}

func (s served) put(id int64) bool {
	return s.ask("PUT /collections/c/points", fmt.Sprintf(`{"points":[{"id":%d,"vector":[%[1]d,1]}]}`, id)) != ""
}

func (s served) has(id int64, query string) bool {
	return s.ask(fmt.Sprintf("GET /collections/c/points/%d%s", id, query), "") != ""
}

func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: ", what)
		}
	}
}

func TestAServerIsKilledAndItsStandbyGoesOn(t *testing.T) {
	address := "s3://" + folder(t)
	first := serve(t, endpoint, address+"/db", "--lease", "2s")
	first.create(t)
	newShell(t, endpoint).fails("serve "+address+"/db --listen 127.0.0.1:0", "give --standby")
	replica := serve(t, endpoint, address+"/db", "--read-only")

	var next, count atomic.Int64
	var acknowledged sync.Map
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for id := next.Add(1); first.put(id); id = next.Add(1) {
				acknowledged.Store(id, true)
				count.Add(1)
				if id%8 == 0 && !replica.has(id, "?consistency=all") {
					t.Errorf("the replica lacks %d", id)
				}
			}
		})
	}
	until(t, "some writes", func() bool { return count.Load() >= 100 })
	ok(t, first.Process.Kill())
	clients.Wait()
	ok(t, os.RemoveAll(first.disk))

	// A standby that had started sooner could have replaced a server that was only slow.
	standby := serve(t, endpoint, address+"/db", "--standby", "--backup-to", address+"/copy", "--backup-every", "1s")
	last := next.Add(1)
	until(t, "the standby writes", func() bool { return standby.put(last) })
	until(t, "the replica follows it", func() bool { return replica.has(last, "") })
	copied := serve(t, endpoint, address+"/copy", "--read-only")
	until(t, "the backup has it", func() bool { return copied.has(last, "") })
	for id := range acknowledged.Range {
		for _, s := range []served{standby, replica, copied} {
			if !s.has(id.(int64), "") {
				t.Fatalf("%q has lost %d", s.Args[2:4], id)
			}
		}
	}
	if metrics := standby.ask("GET /metrics", ""); strings.Contains(metrics, `written_bytes_total{store="data"} 0`) ||
		!strings.Contains(metrics, `segivf_store_written_bytes_total{store="backup"}`) {
		t.Error(metrics)
	}
	newShell(t, endpoint).prints("check "+address+"/db", "ok: c, ")
}

// BenchmarkServedWrite times one-point upserts, and how much later a replica has each.
func BenchmarkServedWrite(b *testing.B) {
	slow, address := s3test.NewProxy(b, endpoint, s3test.Latency).URL, "s3://"+folder(b)
	writer := serve(b, slow, address)
	writer.create(b)
	replica := serve(b, slow, address, "--read-only")
	writer.put(0)
	var id int64
	var writing, lag, longest time.Duration
	for b.Loop() {
		id++
		start := time.Now()
		if !writer.put(id) {
			b.Fatal("a write failed")
		}
		written := time.Now()
		until(b, "the replica has it", func() bool { return replica.has(id, "") })
		writing, lag, longest = writing+written.Sub(start), lag+time.Since(written), max(longest, time.Since(written))
	}
	b.ReportMetric(writing.Seconds()*1e3/float64(id), "ms/write")
	b.ReportMetric(lag.Seconds()*1e3/float64(id), "ms/lag")
	b.ReportMetric(longest.Seconds()*1e3, "ms/longest-lag")
}
