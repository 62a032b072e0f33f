package s3store

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestWritesKeepAWaitingReadAlive(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	conn := watchedConn{near, 500 * time.Millisecond}
	const writes = 30
	go func() {
		_, _ = io.CopyN(io.Discard, far, writes)
		_, _ = far.Write([]byte{1})
	}()
	go func() {
		for range writes {
			time.Sleep(25 * time.Millisecond)
			_, _ = conn.Write([]byte{0})
		}
	}()
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Errorf("the reply to a slow upload: %v", err)
	}
}
