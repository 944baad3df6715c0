package testenv

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A Proxy forwards TCP connections to a server, and breaks them on request.
type Proxy struct {
	Address string

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

// StartProxy starts a proxy to target that lasts until the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{Address: listener.Addr().String(), target: target}
	t.Cleanup(func() {
		listener.Close()
		p.Point("")
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.forward(client)
		}
	}()
	return p
}

// Cut closes the open connections. New ones are accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}

// Point cuts the open connections and sends new ones to target. With an empty
// target, new connections are closed at once.
func (p *Proxy) Point(target string) {
	p.mu.Lock()
	p.target = target
	p.mu.Unlock()
	p.Cut()
}

func (p *Proxy) forward(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		client.Close()
		return
	}
	p.conns = append(p.conns, client, server)
	go relay(client, server)
	go relay(server, client)
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	to.Close()
	from.Close()
}
