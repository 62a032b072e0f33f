package serving

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// takeNeighbours gives two servers ports that follow each other. It tries again if another program has one of them.
func takeNeighbours(t *testing.T) (first listeners, refusal error) {
	for range 100 {
		free, err := net.Listen("tcp", loopback(0))
		if err != nil {
			t.Fatal(err)
		}
		port := free.Addr().(*net.TCPAddr).Port
		next, err := net.Listen("tcp", loopback(port+1))
		if free.Close() != nil || err != nil || next.Close() != nil {
			continue
		}
		first, err = (&Flags{listen: loopback(port)}).listeners()
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = first.Close() })
		_, refusal = (&Flags{listen: loopback(port + 1)}).listeners()
		return first, refusal
	}
	t.Fatal("no two free ports follow each other")
	return
}

func TestGRPCTakesTheNextPortIfItIsFree(t *testing.T) {
	first, err := takeNeighbours(t)
	if first.grpc == nil || err == nil {
		t.Fatalf("%+v, %v", first, err)
	}
	if !strings.Contains(err.Error(), first.grpc.Addr().String()) {
		t.Errorf("gRPC listens at %v, and the second server got: %v", first.grpc.Addr(), err)
	}

	// With the port for gRPC taken, REST is served alone.
	port := first.rest.Addr().(*net.TCPAddr).Port
	if err := first.rest.Close(); err != nil {
		t.Fatal(err)
	}
	alone, err := (&Flags{listen: loopback(port)}).listeners()
	if err != nil || alone.grpc != nil || alone.taken == nil || alone.Close() != nil {
		t.Errorf("%+v, %v", alone, err)
	}
}

// oneConnection is a listener that accepts one connection, and then fails.
type oneConnection struct {
	net.Listener
	conn net.Conn
}

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		err = net.ErrClosed
	}
	return conn, err
}

func (*oneConnection) Close() error { return nil }

func TestServeDropsClientsThatStall(t *testing.T) {
	const head = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
	for sent, patience := range map[string]time.Duration{head: 10 * time.Second, head + "\r\n": 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) { // whose clock jumps when all are waiting
			web, err := new(Flags).httpServer(slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			client, conn := net.Pipe()
			web.Handler = http.NotFoundHandler()
			_ = web.Serve(&oneConnection{conn: conn}) // it goes on serving the connection
			start := time.Now()
			if _, err := io.WriteString(client, sent); err != nil {
				t.Fatal(err)
			}
			if _, err := io.ReadAll(client); err != nil || time.Since(start) != patience {
				t.Errorf("%q: dropped after %v with %v, want %v", sent, time.Since(start), err, patience)
			}
		})
	}
}
