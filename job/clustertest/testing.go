package clustertest

import (
	"io"
	"log/slog"
	"sync"
	"testing"
)

// New starts a cluster that is closed when the test ends. It fails the test if either goes wrong.
func New(t testing.TB, config Config) *Cluster {
	t.Helper()
	if config.Log == nil {
		output := &testOutput{w: t.Output()}
		t.Cleanup(output.discardRest)
		config.Log = slog.New(slog.NewTextHandler(output, nil))
	}
	c, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// testOutput keeps a straggling goroutine from writing to a test that has ended, which would panic.
type testOutput struct {
	mu sync.Mutex
	w  io.Writer
}

func (o *testOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.w.Write(p)
}

func (o *testOutput) discardRest() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.w = io.Discard
}
