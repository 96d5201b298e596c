package fphttp_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/websocket"

	"dyetrace/fingerprint"
	"dyetrace/fingerprint/fphttp"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

type running struct {
	url     string
	address string
	trust   *tls.Config
	ended   chan error
}

func start(t *testing.T, server *http.Server) running {
	unused, config, client := listenWithTestCertificate()
	expect.NoError(t, unused.Close())
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false)
	listener, err := plainTCP.Listen(t.Context(), "tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	r := running{url: "https://" + listener.Addr().String(), address: listener.Addr().String(), ended: make(chan error, 1)}
	r.trust = &tls.Config{RootCAs: client.Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "example.com"}
	go func() { r.ended <- fphttp.Serve(server, listener, config) }()
	t.Cleanup(func() { _ = server.Close() })
	return r
}

func (r running) client(protocol string) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(protocol == "HTTP/2.0")
	return &http.Client{Transport: &http.Transport{TLSClientConfig: r.trust.Clone(), Protocols: &protocols}}
}

func inBothProtocols(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func TestARequestIsAsNetHTTPGivesIt(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol string) {
		type ownKey struct{}
		var mu sync.Mutex
		states := map[net.Conn]int{}
		r := start(t, &http.Server{
			ConnContext: func(context.Context, net.Conn) context.Context {
				return context.WithValue(t.Context(), ownKey{}, "mine")
			},
			ConnState: func(conn net.Conn, _ http.ConnState) {
				mu.Lock()
				defer mu.Unlock()
				states[conn]++
			},
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				connection, found := fphttp.FromRequest(r)
				_, _ = fmt.Fprintln(w, r.Proto, r.TLS.ServerName, r.Header["Cookie"], r.Header["Authorization"], len(r.Header),
					r.Context().Value(ownKey{}), found, connection.ClientHello.ServerName, connection.HTTP2 != nil)
			}),
		})
		client := r.client(protocol)
		for range 2 {
			got := get(client, r.url, http.Header{"Cookie": {"a=b"}, "Authorization": {"Bearer c"}})
			want := fmt.Sprintln(protocol, "example.com [a=b] [Bearer c] 4 mine true example.com", protocol == "HTTP/2.0")
			expect.Equal(t, "the request", got, want)
		}
		mu.Lock()
		defer mu.Unlock()
		expect.Equal(t, "the connections that ConnState saw", len(states), 1)
	})
}

// The opening is a real client's, sent byte by byte. The expected string is an independent implementation's.
func TestFingerprintsAreOfWhatWasSent(t *testing.T) {
	seen := make(chan fingerprint.Connection, 1)
	r := start(t, &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		connection, _ := fphttp.FromRequest(r)
		seen <- connection
	})})
	expect.Equal(t, "the first answer", get(r.client("HTTP/1.1"), r.url, nil), "") // From now on the listener keeps SYNs.
	<-seen

	sent := wiretest.TCPCaptures(t)["firefox/ipv4"].H2
	config := r.trust.Clone()
	config.NextProtos, config.MaxVersion = []string{"h2"}, tls.VersionTLS12
	config.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}
	conn, err := tls.Dial("tcp", r.address, config)
	expect.NoError(t, err)
	defer func() { _ = conn.Close() }()
	for part := range slices.Chunk(sent.Hex, 1) {
		_, err := conn.Write(part)
		expect.NoError(t, err)
	}
	connection := <-seen
	expect.Equal(t, "HTTP/2", connection.HTTP2.Akamai(), sent.Expected.Akamai)
	expect.Equal(t, "the hello", []any{connection.ClientHello.Ciphers, connection.ClientHello.JA4()[:6]}, []any{config.CipherSuites, "t12d01"})
	if runtime.GOOS == "linux" {
		expect.Equal(t, "the SYN's TTL", connection.SYN.TTL, 64)
	}
}

func TestAForeignRequest(t *testing.T) {
	for _, request := range []*http.Request{nil, {}, httptest.NewRequest(http.MethodGet, "https://example.com", nil)} {
		connection, found := fphttp.FromRequest(request)
		expect.Equal(t, "it is found", found || connection != fingerprint.Connection{}, false)
	}
}

func TestWebSocket(t *testing.T) {
	r := start(t, &http.Server{Handler: websocket.Handler(func(socket *websocket.Conn) {
		var message string
		_ = websocket.Message.Receive(socket, &message)
		connection, _ := fphttp.FromRequest(socket.Request())
		_ = websocket.Message.Send(socket, message+" "+connection.ClientHello.ServerName)
	})})
	config, err := websocket.NewConfig("wss://"+r.address, r.url)
	expect.NoError(t, err)
	config.TlsConfig = r.trust
	socket, err := config.DialContext(t.Context())
	expect.NoError(t, err)
	defer func() { _ = socket.Close() }()
	var answer string
	expect.NoError(t, errors.Join(websocket.Message.Send(socket, "hello"), websocket.Message.Receive(socket, &answer)))
	expect.Equal(t, "the answer", answer, "hello example.com")
}

func TestShutdownLetsAStreamFinish(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol string) {
		goOn := make(chan struct{})
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "first\n")
			expect.NoError(t, http.NewResponseController(w).Flush())
			<-goOn
			_, _ = io.WriteString(w, "second")
		})}
		r := start(t, server)
		response, err := r.client(protocol).Get(r.url)
		expect.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body := bufio.NewReader(response.Body)
		first, err := body.ReadString('\n')
		expect.NoError(t, err)

		stopped := make(chan error)
		go func() { stopped <- server.Shutdown(t.Context()) }()
		expect.Equal(t, "Serve ends with ErrServerClosed", errors.Is(<-r.ended, http.ErrServerClosed), true)
		close(goOn)
		second, err := io.ReadAll(body)
		expect.NoError(t, errors.Join(err, <-stopped))
		expect.Equal(t, "the stream", first+string(second), "first\nsecond")
	})
}

func TestSessionsAreResumed(t *testing.T) {
	const preSharedKey = 41
	r := start(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connection, _ := fphttp.FromRequest(r)
		_, _ = fmt.Fprint(w, r.TLS.DidResume, slices.Contains(connection.ClientHello.Extensions, preSharedKey))
	})})
	r.trust.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	answers := []string{get(r.client("HTTP/2.0"), r.url, nil), get(r.client("HTTP/2.0"), r.url, nil)}
	expect.Equal(t, "two connections", answers, []string{"false false", "true true"})
}

func TestTheServersOwnChoicesHold(t *testing.T) {
	sayProtocol := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) })
	var onlyHTTP1 http.Protocols
	onlyHTTP1.SetHTTP1(true)
	for name, server := range map[string]*http.Server{
		"Protocols":    {Handler: sayProtocol, Protocols: &onlyHTTP1},
		"TLSNextProto": {Handler: sayProtocol, TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){}},
	} {
		r := start(t, server)
		expect.Equal(t, "HTTP/2 is turned off by "+name, get(r.client("HTTP/2.0"), r.url, nil), "HTTP/1.1")
	}

	shared := &http.Server{Handler: sayProtocol}
	for _, r := range []running{start(t, shared), start(t, shared)} {
		expect.Equal(t, "one of two listeners", get(r.client("HTTP/2.0"), r.url, nil), "HTTP/2.0")
		large := http.Header{"Large": {strings.Repeat("~", 500_000)}}
		expect.Equal(t, "headers that are too large to fingerprint", get(r.client("HTTP/2.0"), r.url, large), "HTTP/2.0")
	}

	ownHTTP2 := map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(*http.Server, *tls.Conn, http.Handler) {}}
	expect.Error(t, <-start(t, &http.Server{TLSNextProto: ownHTTP2}).ended, "already has HTTP/2")

	listener, _, _ := listenWithTestCertificate()
	expect.Error(t, fphttp.Serve(&http.Server{}, listener, nil), "no certificate")
}
