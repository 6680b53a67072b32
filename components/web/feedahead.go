package web

import (
	"bytes"
	"errors"
	"io"
	"time"
)

// readAhead is a reply's body, whose start has been read to see whether it ends.
type readAhead struct {
	// Reader gives the body from its start.
	io.Reader
	start []byte
	// whole says that the body ended in good order, and slow that the time ran out first. With neither, it broke or is
	// over maxBuffered.
	whole, slow bool
}

// newReadAhead may leave one read under way, which ends when the body is closed.
func newReadAhead(body io.Reader, within time.Duration) readAhead {
	var start []byte
	reads, limit, buffer := make(chan pendingRead, 1), time.After(within), make([]byte, 32<<10)
	for len(start) <= maxBuffered {
		go func() {
			n, err := body.Read(buffer)
			reads <- pendingRead{data: buffer[:n], err: err}
		}()
		select {
		case r := <-reads:
			start = append(start, r.data...)
			if r.err != nil {
				return readAhead{Reader: &pendingRead{data: start, err: r.err}, start: start, whole: errors.Is(r.err, io.EOF)}
			}
		case <-limit:
			return readAhead{Reader: io.MultiReader(bytes.NewReader(start), &pendingRead{result: reads}, body), slow: true}
		}
	}
	return readAhead{Reader: io.MultiReader(bytes.NewReader(start), body)}
}

// pendingRead gives the data and then the error of a read. If result is set, it first waits there for them.
type pendingRead struct {
	result <-chan pendingRead
	data   []byte
	err    error
}

func (r *pendingRead) Read(p []byte) (int, error) {
	if r.result != nil {
		*r = <-r.result
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	switch {
	case len(r.data) > 0:
		return n, nil
	case r.err == nil:
		return n, io.EOF
	}
	return n, r.err
}
