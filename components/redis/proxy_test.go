package redis_test

import (
	"bytes"
	"net"
	"strings"
	"sync/atomic"
	"time"

	server "github.com/galestream/gale/internal/servers/redis"
)

// proxy is one address for a primary and its replica. Like a DNS name, a change of it leaves old connections alone.
type proxy struct {
	url    string
	target atomic.Pointer[server.Server]
	// silent is a server whose connections carry nothing more.
	silent atomic.Pointer[server.Server]
	// pause follows each 16 KiB.
	pause atomic.Int64
	// before is called once, when a client next sends its text. If it returns false, the connection is cut.
	before atomic.Pointer[trap]
}

type trap struct {
	text   string
	spring func() bool
}

// behindProxy returns a store whose spouts and bolts connect through a proxy, with some options in their URL.
func (s store) behindProxy(options string) (store, *proxy) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	s.Cleanup(func() { listener.Close() })
	p := &proxy{url: strings.Replace(s.URL(), s.Addr, listener.Addr().String(), 1) + options}
	p.target.Store(s.Server)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			target := p.target.Load()
			backend, err := net.Dial("tcp", target.Addr)
			if err != nil {
				client.Close()
				continue
			}
			go p.relay(target, client, backend)
			go p.relay(target, backend, client)
		}
	}()
	s.url = p.url
	return s, p
}

func (p *proxy) relay(target *server.Server, from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if t := p.before.Load(); t != nil && bytes.Contains(buffer[:n], []byte(t.text)) && p.before.CompareAndSwap(t, nil) && !t.spring() {
			return
		}
		if p.silent.Load() != target {
			_, _ = to.Write(buffer[:n]) // the next read fails too
		}
		time.Sleep(time.Duration(p.pause.Load()) * time.Duration(n) / (16 << 10))
	}
}
