package dnsserver

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/datagram"
	"dyetrace/internal/server/limits/gate"
)

const (
	defaultConnections = 512
	maxTCPQueries      = 128             // on one of them, so that none keeps its place for ever
	tcpTimeout         = 5 * time.Second // for a query to arrive whole, and for its answer to leave
	acceptPause        = 50 * time.Millisecond
)

// ServeTCP answers until the listener is closed. A source cannot be forged over TCP, so there is no rate limit.
// Answers are never delayed either, because one would hold up those behind it.
func (s *Server) ServeTCP(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil: // out of descriptors, which passes
			time.Sleep(acceptPause)
		default:
			s.admit(conn)
		}
	}
}

func (s *Server) admit(conn net.Conn) {
	hangUp := func() { _ = conn.Close() }
	source := ipaddr.Normal(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr())
	pass := s.Connections.Enter(source, hangUp)
	if pass == nil {
		hangUp()
		return
	}
	pass.Release() // only a query is a use, so a client that stalls makes way
	go func() {
		defer datagram.Recover(s.log)
		defer pass.Leave()
		defer hangUp()
		s.serveConn(conn, source, pass)
	}()
}

func (s *Server) serveConn(conn net.Conn, source netip.Addr, pass *gate.Pass) {
	messages := &dns.Conn{Conn: conn}
	for range maxTCPQueries {
		_ = conn.SetReadDeadline(time.Now().Add(tcpTimeout))
		packet, err := messages.ReadMsgHeader(nil)
		if err != nil || !isQuery(packet) {
			return
		}
		s.limits.resolvers.Add(source)
		pass.Use()
		response, how := s.answer(packet, source, "tcp")
		if how.unsettled && s.Shared.Wait() != nil {
			fail(response)
		}
		pass.Release()
		_ = conn.SetWriteDeadline(time.Now().Add(tcpTimeout))
		if messages.WriteMsg(response) != nil {
			return
		}
	}
}
