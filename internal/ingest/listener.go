package ingest

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/galestream/gale/internal/watch"
)

// Listener bounds a server's connections, so that those which send no call cannot keep others out. When it is
// full, the one that has gone longest without the headers of a call is closed. The server's ConnState must be Track.
type Listener struct {
	net.Listener
	limit int
	// freed is signalled when a connection closes.
	freed watch.Bell

	mu sync.Mutex
	// idleSince has every open connection, with a zero time while it has a call.
	idleSince map[*connection]time.Time
	closed    bool
}

// Limit returns a listener with at most so many connections.
func Limit(inner net.Listener, limit int) *Listener {
	return &Listener{Listener: inner, limit: limit, freed: watch.NewBell(), idleSince: map[*connection]time.Time{}}
}

// Accept waits for a connection, and then for a place for it.
func (l *Listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{inner, l}
	for {
		admitted, stalled, err := l.admit(c, time.Now())
		switch {
		case err != nil:
			inner.Close()
			return nil, err
		case admitted:
			return c, nil
		case stalled != nil:
			stalled.Close()
		default:
			select {
			case <-l.freed:
			case <-time.After(stalledAfter / 4):
			}
		}
	}
}

// admit adds a connection if it is within the limit. If not, it returns the idle connection to close for it, if any.
func (l *Listener) admit(c *connection, now time.Time) (admitted bool, stalled *connection, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false, nil, net.ErrClosed
	}
	if len(l.idleSince) < l.limit {
		l.idleSince[c] = now
		return true, nil, nil
	}
	oldest := now.Add(-stalledAfter)
	for other, since := range l.idleSince {
		if !since.IsZero() && since.Before(oldest) {
			stalled, oldest = other, since
		}
	}
	return false, stalled, nil
}

// Track notes which connections have a call.
func (l *Listener) Track(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	c, _ := conn.(*connection)
	l.mu.Lock()
	defer l.mu.Unlock()
	_, open := l.idleSince[c]
	switch {
	case open && state == http.StateActive:
		l.idleSince[c] = time.Time{}
	case open && state == http.StateIdle:
		l.idleSince[c] = time.Now()
	}
}

// Close also ends an Accept that waits for a place.
func (l *Listener) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.Listener.Close()
}

type connection struct {
	net.Conn
	listener *Listener
}

func (c *connection) Close() error {
	l := c.listener
	l.mu.Lock()
	delete(l.idleSince, c)
	l.mu.Unlock()
	l.freed.Ring()
	return c.Conn.Close()
}
