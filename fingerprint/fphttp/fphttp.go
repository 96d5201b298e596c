// Package fphttp gives an ordinary [http.Server] the fingerprints of each request's connection.
//
// Call [Serve] in place of [http.Server.ServeTLS], and [FromRequest] in a handler. The bytes that a client sends are only looked at,
// and net/http still does the handshake. So requests, upgrades, streaming, session tickets and [http.Server.Shutdown] work as always.
package fphttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/net/http2"

	"dyetrace/fingerprint"
	"dyetrace/internal/savedsyn"
)

// Serve answers HTTPS on a listener, and returns as [http.Server.Serve] does. If config is nil, it uses the server's TLSConfig.
//
// The first call changes the server's ConnContext, ConnState, TLSNextProto and TLSConfig. The functions that were set there are still
// called. So set the server up first, and start its other listeners, if it has any, with Serve too or afterwards. Beneath the
// [tls.Conn] that those functions see is one more wrapper, whose own NetConn method gives the listener's connection.
//
// HTTP/2 is offered unless the server's Protocols or TLSNextProto turn it off. Tune it with the server's HTTP2 field. Serve returns
// an error for a server that already has another implementation of HTTP/2.
//
// A connection has a SYN only on Linux, only if it began after Serve did, and only from a plain TCP listener. Go's listeners use
// Multipath TCP where the kernel has it, so open yours with a [net.ListenConfig] on which you have called SetMultipathTCP(false).
func Serve(server *http.Server, listener net.Listener, config *tls.Config) error {
	config, err := prepare(server, config)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	if socket, isSocket := listener.(syscall.Conn); isSocket {
		if raw, err := socket.SyscallConn(); err == nil {
			savedsyn.Keep(raw)
		}
	}
	return server.Serve(tls.NewListener(recordingListener{listener}, config))
}

// FromRequest returns what the request's connection showed. It reports false for a request that did not come through [Serve].
//
// A client that resumes a TLS session adds an extension to its hello, and so has another JA3 and JA4 than on its first connection.
// Set SessionTicketsDisabled in the TLS configuration to avoid that.
func FromRequest(r *http.Request) (fingerprint.Connection, bool) {
	if r == nil {
		return fingerprint.Connection{}, false
	}
	recorded, isOurs := r.Context().Value(recordingKey{}).(*recordingConn)
	if !isOurs {
		return fingerprint.Connection{}, false
	}
	return recorded.connection(), true
}

type recordingKey struct{}

// preparedMark is a key of TLSNextProto that is never offered to a client. It shows that a server has been prepared.
const preparedMark = "fphttp"

// preparing lets Serve be called for several listeners of one server at once.
var preparing sync.Mutex

// prepare hooks into the server, and returns the configuration for one listener.
func prepare(server *http.Server, config *tls.Config) (*tls.Config, error) {
	preparing.Lock()
	defer preparing.Unlock()
	if config == nil {
		config = server.TLSConfig
	}
	if config == nil || len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return nil, errors.New("fphttp: the TLS configuration has no certificate")
	}
	config = config.Clone()
	if _, isPrepared := server.TLSNextProto[preparedMark]; !isPrepared {
		if err := hookInto(server); err != nil {
			return nil, err
		}
	}
	speaksHTTP1 := server.Protocols == nil || server.Protocols.HTTP1()
	config.NextProtos = offer(slices.Clone(config.NextProtos), http2.NextProtoTLS, server.TLSNextProto[http2.NextProtoTLS] != nil)
	config.NextProtos = offer(config.NextProtos, "http/1.1", speaksHTTP1)
	return config, nil
}

func offer(protocols []string, protocol string, isSpoken bool) []string {
	switch {
	case !isSpoken:
		return slices.DeleteFunc(protocols, func(other string) bool { return other == protocol })
	case slices.Contains(protocols, protocol):
		return protocols
	}
	return append(protocols, protocol)
}

func hookInto(server *http.Server) error {
	if wantsHTTP2(server) {
		if err := hookIntoHTTP2(server); err != nil {
			return err
		}
	}
	if server.TLSNextProto == nil {
		server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){}
	}
	server.TLSNextProto[preparedMark] = nil

	ownContext := server.ConnContext
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if ownContext != nil {
			ctx = ownContext(ctx, conn)
		}
		if recorded := recordingOf(conn); recorded != nil {
			ctx = context.WithValue(ctx, recordingKey{}, recorded)
		}
		return ctx
	}
	return nil
}

// wantsHTTP2 follows the rules of net/http.
func wantsHTTP2(server *http.Server) bool {
	if server.Protocols != nil {
		return server.Protocols.HTTP2()
	}
	return server.TLSNextProto == nil || server.TLSNextProto[http2.NextProtoTLS] != nil
}

// hookIntoHTTP2 uses the package from which net/http's own HTTP/2 is made, since only that can be given a wrapped connection.
// Its names are deprecated, but net/http has nothing in their place that shows the decrypted bytes.
func hookIntoHTTP2(server *http.Server) error {
	if server.TLSNextProto[http2.NextProtoTLS] != nil {
		return errors.New("fphttp: the server already has HTTP/2 set up; call Serve first, and put HTTP/2's settings in Server.HTTP2")
	}
	overHTTP2 := &http2.Server{}
	if err := http2.ConfigureServer(server, overHTTP2); err != nil {
		return err
	}
	server.TLSNextProto[http2.NextProtoTLS] = func(server *http.Server, conn *tls.Conn, handler http.Handler) {
		options := &http2.ServeConnOpts{BaseConfig: server, Handler: handler}
		// This is how net/http passes on what BaseContext and ConnContext made.
		if source, hasContext := handler.(interface{ BaseContext() context.Context }); hasContext {
			options.Context = source.BaseContext()
		}
		overHTTP2.ServeConn(&http2Conn{Conn: conn, recorded: recordingOf(conn)}, options)
	}
	if ownHook := server.ConnState; ownHook != nil {
		server.ConnState = func(conn net.Conn, state http.ConnState) {
			if wrapped, isWrapped := conn.(*http2Conn); isWrapped {
				conn = wrapped.Conn
			}
			ownHook(conn, state)
		}
	}
	return nil
}
