package workerproc

import (
	"net"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
)

func TestAWorkerWaitsForTheLastPort(t *testing.T) {
	holder, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := holder.Addr().(*net.TCPAddr).Port
	time.AfterFunc(100*time.Millisecond, func() { holder.Close() })
	listener, err := listen(t.Context(), control.Boot{Bind: "127.0.0.1", FirstPort: port, LastPort: port}, new(network.Layer))
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
}
