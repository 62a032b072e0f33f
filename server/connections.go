package server

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// roomWait is how long a connection waits for another to end by itself, before some are dropped for it.
	roomWait = 250 * time.Millisecond
	// longIdle is how long a connection must have gone without a request to be dropped. A client that sends one just
	// then loses it, so this outlasts the pauses of a busy one.
	longIdle = 2 * time.Second
	// At most one part in so many of the connections is dropped at a time. More would spare later ones their wait.
	droppedPart = 8
)

// Limit returns a listener that keeps web within Options.MaxConnections. Call it before web serves, since it
// sets web.ConnState, which goes on calling any function that it had.
//
// Further connections wait. Meanwhile, each response closes its connection, and idle and stalled ones are dropped.
func (s *Server) Limit(web *http.Server, inner net.Listener) net.Listener {
	before := web.ConnState
	web.ConnState = func(conn net.Conn, state http.ConnState) {
		s.connections.track(conn, state)
		if before != nil {
			before(conn, state)
		}
	}
	return s.limited(inner)
}

// limited returns a listener whose caller must track each connection.
func (s *Server) limited(inner net.Listener) *listener {
	l := &listener{Listener: inner, server: s, closed: make(chan struct{})}
	l.stop = sync.OnceFunc(func() { close(l.closed) })
	return l
}

type listener struct {
	net.Listener
	server *Server
	closed chan struct{}
	stop   func()
}

func (l *listener) Close() error {
	l.stop()
	return l.Listener.Close()
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	all := l.server.connections
	select {
	case all.places <- struct{}{}:
		return all.add(conn), nil
	default:
	}
	l.server.crowded.Add(1)
	defer l.server.crowded.Add(-1)
	for {
		select {
		case all.places <- struct{}{}:
			return all.add(conn), nil
		case <-l.closed:
			return nil, errors.Join(net.ErrClosed, conn.Close())
		case <-time.After(roomWait):
			all.dropIdle()
			l.server.budget.DropStalled()
		}
	}
}

// connections are those that a Server's listeners have let in.
type connections struct {
	places chan struct{} // holds a value for each

	mu        sync.Mutex
	idleSince map[net.Conn]time.Time // is zero during a request
}

func newConnections(limit int) *connections {
	return &connections{places: make(chan struct{}, limit), idleSince: map[net.Conn]time.Time{}}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // closing which never waits for the client
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch _, known := c.idleSince[conn]; {
	case !known:
	case state == http.StateClosed || state == http.StateHijacked:
		delete(c.idleSince, conn)
		<-c.places
	case state == http.StateActive:
		c.idleSince[conn] = time.Time{}
	default:
		c.idleSince[conn] = time.Now()
	}
}

// add takes in a connection for which a place has been taken.
func (c *connections) add(conn net.Conn) net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idleSince[conn] = time.Now()
	return conn
}

// dropIdle closes some of the connections that have gone long without a request, the idlest first.
func (c *connections) dropIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var idle []net.Conn
	for conn, since := range c.idleSince {
		if !since.IsZero() && time.Since(since) > longIdle {
			idle = append(idle, conn)
		}
	}
	slices.SortFunc(idle, func(a, b net.Conn) int { return c.idleSince[a].Compare(c.idleSince[b]) })
	for _, conn := range idle[:min(len(idle), cap(c.places)/droppedPart+1)] {
		_ = conn.Close() // its goroutine sees that, and reports its end
	}
}
