package ingest

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAConnectionWithNoCallMakesWayButNotOneWithACall(t *testing.T) {
	t.Parallel()
	entered, finish := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/long" {
			close(entered)
			<-finish
		}
	}))
	listener := Limit(server.Listener, 2)
	server.Listener, server.Config.ConnState = listener, listener.Track
	server.StartTLS()
	defer server.Close()
	client := server.Client()
	client.Timeout = time.Minute
	get := func(path string) error {
		resp, err := client.Get(server.URL + path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return resp.Body.Close()
	}

	long := make(chan error, 1)
	go func() { long <- get("/long") }()
	<-entered
	for range 2 {
		silent, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
	}
	if err := get("/short"); err != nil {
		t.Error(err)
	}
	close(finish)
	if err := <-long; err != nil {
		t.Error(err)
	}
}
