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
// full, the one that has gone longest without the headers of a call makes way. The server's ConnState must be Track.
type Listener struct {
	net.Listener
	limit int
	// freed rings when a connection closes.
	freed watch.Bell

	mu sync.Mutex
	// quietSince has every open connection, with a zero time while it has a call.
	quietSince map[*connection]time.Time
	closed     bool
}

// Limit returns a listener with at most so many connections.
func Limit(inner net.Listener, limit int) *Listener {
	return &Listener{Listener: inner, limit: limit, freed: watch.NewBell(), quietSince: map[*connection]time.Time{}}
}

// Accept waits for a connection, and then for a place for it.
func (l *Listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{inner, l}
	for {
		entered, stalled, err := l.enter(c, time.Now())
		switch {
		case err != nil:
			inner.Close()
			return nil, err
		case entered:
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

// enter gives a connection a place, or else returns the one that is to make way, if any.
func (l *Listener) enter(c *connection, now time.Time) (entered bool, stalled *connection, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false, nil, net.ErrClosed
	}
	if len(l.quietSince) < l.limit {
		l.quietSince[c] = now
		return true, nil, nil
	}
	oldest := now.Add(-stalledAfter)
	for other, since := range l.quietSince {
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
	_, open := l.quietSince[c]
	switch {
	case open && state == http.StateActive:
		l.quietSince[c] = time.Time{}
	case open && state == http.StateIdle:
		l.quietSince[c] = time.Now()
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
	delete(l.quietSince, c)
	l.mu.Unlock()
	l.freed.Ring()
	return c.Conn.Close()
}
