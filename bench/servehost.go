package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server"
)

// Host is segivf serve, with the few flags that the workloads need, until stdin ends. They run it as another
// process, so that the load and the data set don't share the server's heap.
func Host(args []string, stdin io.Reader, stdout io.Writer) error {
	var o server.Options
	flags := pflag.NewFlagSet("host", pflag.ContinueOnError)
	address, memoryMiB := flags.String("listen", anyLoopbackPort, ""), flags.Int64("memory", 0, "")
	flags.BoolVar(&o.ReadOnly, "read-only", false, "")
	flags.IntVar(&o.MaxOpen, "max-open", 0, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	o.Memory = *memoryMiB << 20
	o.Logger = slog.New(slog.NewJSONHandler(stdout, &slog.HandlerOptions{Level: slog.LevelError}))
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	grpcListener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	handler, err := server.Open(flags.Arg(0), o)
	if err != nil {
		return errors.Join(err, listener.Close(), grpcListener.Close())
	}
	defer handler.LimitHeap()()
	web := &http.Server{Handler: handler}
	listener = handler.Limit(web, listener)
	go func() { _ = web.Serve(listener) }() // the client reports a server that has stopped
	go func() { _ = handler.ServeGRPC(context.Background(), grpcListener, nil) }()
	addresses := logLine{URL: "http://" + listener.Addr().String(), GRPC: grpcListener.Addr().String()}
	err = json.NewEncoder(stdout).Encode(addresses)
	if err == nil {
		_, err = io.Copy(io.Discard, stdin)
	}
	return errors.Join(err, web.Close(), handler.Close())
}

const anyLoopbackPort = "127.0.0.1:0"

// logLine is a line of a server's output. One of the first has its addresses.
type logLine struct {
	Level string `json:"level,omitempty"`
	URL   string `json:"url"`
	GRPC  string `json:"grpc"`
}

// servedName is the name of the main collection, and of its folder.
const servedName = "bench"

// A host is a running server, and a client of one of its collections.
type host struct {
	process     *exec.Cmd
	url         string
	grpcAddress string
	collection  string
	client      *http.Client
}

// hosting says how to start a server.
type hosting struct {
	ServeOptions
	dir         string
	flags       []string
	descriptors int // a limit, where the system has such limits
	// onError, if set, gets each ERROR line of the server's log. It is called beside the work, but not after run.
	onError func(line string)
}

// inScratch runs work with a new folder for the servers, which it then removes.
func (o ServeOptions) inScratch(work func(hosting) error) error {
	if o.Connections < 1 || o.Duration <= 0 {
		return errors.New("the load needs at least one connection, and a duration")
	}
	dir, err := os.MkdirTemp("", "segbench-")
	if err != nil {
		return err
	}
	return errors.Join(work(hosting{ServeOptions: o, dir: dir}), os.RemoveAll(dir))
}

// with returns a hosting that has further flags.
func (o hosting) with(flags ...string) hosting {
	o.flags = slices.Concat(o.flags, flags)
	return o
}

// run starts a server, and kills it after work.
func (o hosting) run(ctx context.Context, work func(*host) error) error {
	command := slices.Concat(o.Host, []string{o.dir, "--listen", anyLoopbackPort}, o.flags)
	if o.descriptors > 0 && runtime.GOOS != "windows" {
		limit := []string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(o.descriptors)}
		command = slices.Concat(limit, command)
	}
	h := &host{
		process: exec.Command(command[0], command[1:]...), collection: servedName,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: o.Connections}, Timeout: time.Minute},
	}
	h.process.Env = slices.DeleteFunc(os.Environ(), mayBeFlag)
	// Its input closes when this process ends, however it ends, and Host then stops.
	_, stdinErr := h.process.StdinPipe()
	output, stdoutErr := h.process.StdoutPipe()
	h.process.Stderr = h.process.Stdout
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	if err := h.process.Start(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = output.Close() }) // which ends any wait for a line
	defer stop()
	var reading sync.WaitGroup
	defer h.kill(&reading)
	lines, last := bufio.NewScanner(output), ""
	lines.Buffer(nil, math.MaxInt)
	for h.url == "" {
		if !lines.Scan() {
			return cmp.Or(ctx.Err(), fmt.Errorf("the server did not start: %s", last))
		}
		line := o.heed(lines.Bytes())
		h.url, h.grpcAddress, last = line.URL, line.GRPC, lines.Text()
	}
	reading.Go(func() {
		for lines.Scan() {
			if o.heed(lines.Bytes()).Level == errorLevel || !json.Valid(lines.Bytes()) { // such as a panic's
				fmt.Fprintln(os.Stderr, lines.Text())
			}
		}
	})
	return work(h)
}

// mayBeFlag reports whether segivf serve might take a variable, given as NAME=value, for one of its flags.
func mayBeFlag(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=") // Windows ignores the case
	return strings.HasPrefix(name, "SEGIVF_") && name != "SEGIVF_KERNELS"
}

const errorLevel = "ERROR"

// heed parses a line of the server's output, and passes it on if it is an error.
func (o hosting) heed(text []byte) (line logLine) {
	_ = json.Unmarshal(text, &line) // a line that is not JSON has no level and no address
	if line.Level == errorLevel && o.onError != nil {
		o.onError(string(text))
	}
	return line
}

// numbered returns a client of the nth of many collections.
func (h *host) numbered(n int) *host {
	other := *h
	other.collection = "tenant-" + strconv.Itoa(n)
	return &other
}

// startPiped starts a process, and returns its input and its output.
func startPiped(process *exec.Cmd) (io.WriteCloser, io.Reader, error) {
	process.Stderr = os.Stderr
	stdin, stdinErr := process.StdinPipe()
	stdout, stdoutErr := process.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return nil, nil, err
	}
	return stdin, stdout, process.Start()
}

// kill gives the server no chance to commit.
func (h *host) kill(reading *sync.WaitGroup) {
	_ = h.process.Process.Kill() // it fails only if the process has ended
	reading.Wait()               // since waiting for the process drops the output that is unread
	_ = h.process.Wait()         // it reports the kill
	h.client.CloseIdleConnections()
}

var errRefused = errors.New("the server is overloaded")

// send returns the whole response to a request that succeeds.
func (h *host) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := h.client.Do(request)
	if err != nil {
		return nil, err
	}
	reply, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	switch response.StatusCode {
	case http.StatusOK:
		return reply, nil
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return nil, errRefused
	}
	return nil, fmt.Errorf("%s %s: %s: %.200q", method, path, response.Status, reply)
}

// call sends a request about the collection.
func (h *host) call(ctx context.Context, method, path string, body []byte) error {
	_, err := h.send(ctx, method, "/collections/"+h.collection+path, body)
	return err
}

func (h *host) create(ctx context.Context, d *Data) error {
	distance := map[segivf.Metric]string{segivf.Cosine: "Cosine", segivf.Dot: "Dot", segivf.L2: "Euclid"}[d.Metric]
	return h.call(ctx, http.MethodPut, "", fmt.Appendf(nil, `{"vectors":{"size":%d,"distance":%q}}`, d.Dim, distance))
}

func (h *host) query(ctx context.Context, body []byte) error {
	return h.call(ctx, http.MethodPost, "/points/query", body)
}

// count returns how many of the points with these ids exist.
func (h *host) count(ctx context.Context, ids []int) (int, error) {
	list, _ := json.Marshal(append([]int{}, ids...)) // numbers always encode
	body := fmt.Appendf(nil, `{"filter":{"must":[{"has_id":%s}]}}`, list)
	reply, err := h.send(ctx, http.MethodPost, "/collections/"+h.collection+"/points/count", body)
	if err != nil {
		return 0, err
	}
	var parsed struct{ Result struct{ Count int } }
	err = json.Unmarshal(reply, &parsed)
	return parsed.Result.Count, err
}

func (h *host) put(ctx context.Context, body []byte) error {
	return h.call(ctx, http.MethodPut, "/points?wait=true", body)
}

func (h *host) upsert(ctx context.Context, d *Data, first, end int) error {
	return h.put(ctx, upsertBody(d, first, end))
}

// upsertBody has the points with ids from first up to end. Past the data's last row, vectors repeat.
func upsertBody(d *Data, first, end int) []byte {
	body, room := append(make([]byte, 0, (end-first)*(12*d.Dim+80)), `{"points":[`...), make([]float32, d.Dim)
	for id := first; id < end; id++ {
		body = fmt.Appendf(body, `{"id":%d,"payload":{"row":%d,"source":"segbench"},"vector":`, id, id%d.Rows)
		body = append(appendVector(body, d.vector(id%d.Rows, room)), "},"...)
	}
	return append(body[:len(body)-1], "]}"...)
}

func queryBodies(d *Data) (bodies [][]byte) {
	for _, vector := range d.queries {
		body := appendVector([]byte(`{"limit":10,"with_payload":true,"query":{"nearest":`), vector)
		bodies = append(bodies, append(body, "}}"...))
	}
	return bodies
}

func appendVector(b []byte, vector []float32) []byte {
	b = append(b, '[')
	for _, x := range vector {
		b = append(strconv.AppendFloat(b, float64(x), 'g', -1, 32), ',')
	}
	return append(b[:len(b)-1], ']')
}
