package link

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/watch"
)

const (
	// silenceLimit is how long a link may carry nothing, or take nothing, before it counts as broken.
	silenceLimit = 10 * time.Second
	readBuffer   = 64 << 10
	// chunkSize is about the most data that goes into one write, and so that an ack can wait behind.
	chunkSize = 128 << 10
	// maxUrgent bounds the frames that credit does not.
	maxUrgent = 64 << 20
)

// Session is one connection to a peer. Frames that were on their way when it closes are lost.
type Session struct {
	conn  net.Conn
	epoch uint32
	bell  watch.Bell
	done  chan struct{}

	// waiting is set while the reader waits for the peer, and received whenever it gets anything.
	waiting, received atomic.Bool
	// peerCutOff is what the peer's last ping said: that it has received nothing from here for a while.
	peerCutOff atomic.Bool

	mu sync.Mutex
	// chunks holds the ordered frames, and urgent the rest.
	chunks [][]byte
	urgent []byte
	err    error
}

func newSession(conn net.Conn, epoch uint32) *Session {
	return &Session{conn: conn, epoch: epoch, bell: watch.NewBell(), done: make(chan struct{})}
}

// Send queues a copy of a frame. It never blocks.
func (s *Session) Send(h frame.Header, body []byte) {
	s.mu.Lock()
	switch {
	case s.err != nil:
	case h.Kind.Ordered():
		if n := len(s.chunks); n == 0 || len(s.chunks[n-1]) >= chunkSize {
			s.chunks = append(s.chunks, newChunk())
		}
		last := &s.chunks[len(s.chunks)-1]
		*last = frame.Append(*last, h, body)
	case len(s.urgent) > maxUrgent:
		s.closeLocked(errors.New("the peer takes no acks"))
	default:
		s.urgent = frame.Append(s.urgent, h, body)
	}
	s.mu.Unlock()
	s.bell.Ring()
}

// spareChunks has empty buffers, with room for the frame that takes one past chunkSize.
var spareChunks = sync.Pool{New: func() any { return new([chunkRoom]byte) }}

const chunkRoom = chunkSize + 32<<10

func newChunk() []byte { return spareChunks.Get().(*[chunkRoom]byte)[:0] }

// Close ends the session for a reason. The link is then dialled again.
func (s *Session) Close(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked(reason)
}

func (s *Session) closeLocked(reason error) {
	if s.err == nil {
		s.err, s.chunks, s.urgent = reason, nil, nil
		close(s.done)
	}
}

// run moves frames until the session closes, and returns why it did.
func (s *Session) run(deliver func(*frame.Frame, Conn) error) error {
	var wg sync.WaitGroup
	wg.Go(func() { s.Close(s.write()) })
	wg.Go(func() { s.Close(s.read(deliver)) })
	<-s.done
	s.conn.Close()
	wg.Wait()
	return s.err
}

func (s *Session) write() error {
	var out []byte
	for {
		out = s.next(out)
		if len(out) > 0 {
			_ = s.conn.SetWriteDeadline(time.Now().Add(silenceLimit)) // Write reports a closed connection
			if _, err := s.conn.Write(out); err != nil {
				return err
			}
			continue
		}
		select {
		case <-s.bell:
			// The executors that are ready to run may add to this write.
			runtime.Gosched()
		case <-s.done:
			return nil
		}
	}
}

// next takes back the buffer last written, and returns all urgent frames together with one chunk.
func (s *Session) next(used []byte) []byte {
	if cap(used) == chunkRoom {
		spareChunks.Put((*[chunkRoom]byte)(used[:chunkRoom]))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []byte
	switch {
	case len(s.chunks) > 0:
		out = s.chunks[0]
		s.chunks = slices.Delete(s.chunks, 0, 1)
	case len(s.urgent) > 0:
		out = newChunk()
	}
	out = append(out, s.urgent...)
	s.urgent = s.urgent[:0]
	if cap(s.urgent) > chunkRoom {
		s.urgent = nil
	}
	return out
}

func (s *Session) read(deliver func(*frame.Frame, Conn) error) error {
	r := bufio.NewReaderSize(peerReader{s}, readBuffer)
	for {
		f, err := frame.Read(r)
		if err != nil {
			return err
		}
		switch {
		case f.Epoch != s.epoch:
			return fmt.Errorf("%w: epoch %d on a link of epoch %d", frame.ErrMalformed, f.Epoch, s.epoch)
		case f.Kind == frame.Ping:
			s.peerCutOff.Store(f.Arg == pingCutOff)
			f.Release()
		default:
			if err := deliver(f, s); err != nil {
				return err
			}
		}
	}
}

// pingCutOff is the argument of a ping whose sender receives nothing. It is how the other end learns of a one-way cut.
const pingCutOff = 1

func (s *Session) ping(cutOff bool) {
	h := frame.Header{Kind: frame.Ping, Epoch: s.epoch}
	if cutOff {
		h.Arg = pingCutOff
	}
	s.Send(h, nil)
}

// takeReceived reports whether anything has come since the last call. A reader that is busy with what came earlier
// counts too, since that silence is not the link's.
func (s *Session) takeReceived() bool {
	waiting := s.waiting.Load()
	return s.received.Swap(false) || !waiting
}

// peerReader reads a session's connection, under a deadline.
type peerReader struct{ *Session }

func (r peerReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(silenceLimit)) // Read reports a closed connection
	r.waiting.Store(true)
	n, err := r.conn.Read(p)
	if n > 0 {
		r.received.Store(true)
		r.waiting.Store(false)
	}
	return n, err
}
