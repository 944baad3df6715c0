package mysqlconn

import (
	"context"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"
)

// socket fails a read that hears nothing for too long.
type socket struct {
	net.Conn
	patience time.Duration // 0 for no limit
}

func (s *socket) Read(into []byte) (int, error) {
	if s.patience > 0 {
		if err := s.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
			return 0, err
		}
	}
	return s.Conn.Read(into)
}

// Subscribe sends a command that the server answers with a stream of packets, of
// which it must send one within each span of patience.
func (c *Conn) Subscribe(ctx context.Context, command []byte, patience time.Duration) error {
	c.socket.patience = patience
	c.client.EnableReadBuffering(packet.DefaultReadBufferSize)
	c.client.ResetSequence()
	return c.Explain(ctx, c.client.WritePacket(append(make([]byte, 4), command...)))
}

// Receive appends the next packet of the stream, and reports false at its end. It
// does not watch ctx: close the connection to interrupt it.
func (c *Conn) Receive(ctx context.Context, dst []byte) ([]byte, bool, error) {
	start := len(dst)
	dst, err := c.client.ReadPacketReuseMem(dst)
	switch {
	case err != nil:
	case len(dst) == start || dst[start] == mysql.EOF_HEADER:
		return dst, false, nil
	case dst[start] == mysql.ERR_HEADER:
		err = c.client.HandleErrorPacket(dst[start:])
	}
	return dst, err == nil, c.Explain(ctx, err)
}

// Waiting reports whether Receive has a packet at hand.
func (c *Conn) Waiting() bool { return c.client.BufferedPacketSize() >= 0 }
