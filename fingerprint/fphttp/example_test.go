package fphttp_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"dyetrace/fingerprint/fphttp"
)

func Example() {
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			connection, found := fphttp.FromRequest(r)
			if found && connection.ClientHello != nil {
				_, _ = fmt.Fprint(w, "Your JA4 begins with ", connection.ClientHello.JA4()[:4])
			}
		}),
	}
	listener, config, client := listenWithTestCertificate()
	go func() { _ = fphttp.Serve(server, listener, config) }()
	defer func() { _ = server.Close() }()

	fmt.Println(get(client, "https://"+listener.Addr().String(), nil))
	// Output: Your JA4 begins with t13i
}

// A reverse proxy passes the fingerprints upstream as headers. It first removes any that the client sent itself.
func Example_reverseProxy() {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "JA4: %.4s, made up: %q", r.Header.Get("Fingerprint-Ja4"), r.Header.Get("Fingerprint_Trusted"))
	}))
	defer upstream.Close()
	target, err := url.Parse(upstream.URL)
	if err != nil {
		panic(err)
	}

	proxy := &httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(target)
		request.SetXForwarded()
		// Some frameworks read an underscore in a header's name as a hyphen, so the whole prefix goes.
		for _, fields := range []http.Header{request.Out.Header, request.Out.Trailer} {
			for name := range fields {
				if strings.HasPrefix(name, "Fingerprint") {
					delete(fields, name)
				}
			}
		}
		connection, _ := fphttp.FromRequest(request.In)
		if connection.ClientHello != nil {
			request.Out.Header.Set("Fingerprint-Ja3", connection.ClientHello.JA3Hash())
			request.Out.Header.Set("Fingerprint-Ja4", connection.ClientHello.JA4())
		}
		if connection.HTTP2 != nil {
			request.Out.Header.Set("Fingerprint-Http2", connection.HTTP2.Akamai())
		}
	}}
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: 10 * time.Second}
	listener, config, client := listenWithTestCertificate()
	go func() { _ = fphttp.Serve(server, listener, config) }()
	defer func() { _ = server.Close() }()

	fmt.Println(get(client, "https://"+listener.Addr().String(), http.Header{"Fingerprint-Ja4": {"forged"}, "Fingerprint_Trusted": {"yes"}}))
	// Output: JA4: t13i, made up: ""
}

// listenWithTestCertificate borrows httptest's certificate, and a client that trusts it.
func listenWithTestCertificate() (net.Listener, *tls.Config, *http.Client) {
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	return listener, &tls.Config{Certificates: lender.TLS.Certificates}, lender.Client()
}

func get(client *http.Client, address string, header http.Header) string {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return err.Error()
	}
	request.Header = header.Clone()
	if header == nil {
		request.Header = http.Header{}
	}
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}
