package monitor

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/terminal"
)

const (
	// usualPort is where --health asks if it is not told.
	usualPort       = "9798"
	mostConnections = 64
	longestRequest  = 5 * time.Second
)

var listenType = settings.Type[listen.Address]{Parse: parseListen, Hint: "write it like 9798 for loopback, or like 0.0.0.0:9798"}

// parseListen takes a port without a host for loopback.
func parseListen(text string) (listen.Address, error) {
	port := strings.TrimPrefix(text, ":")
	if port != "" && strings.Trim(port, "0123456789") == "" {
		text = "localhost:" + port
	}
	return listen.Parse(text)
}

func (f *monitorFlags) openListeners(address listen.Address) ([]net.Listener, error) {
	if address.Off() {
		return nil, nil
	}
	sockets, err := listen.Open(address, listen.Protocols{TCP: &net.ListenConfig{}})
	if err != nil {
		return nil, exit.CouldNot(err, "choose another port with --listen")
	}
	return sockets.TCP, nil
}

// serve answers until stop is called.
func serve(listeners []net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{
		Handler: handler, ReadTimeout: longestRequest, WriteTimeout: longestRequest, MaxHeaderBytes: 8 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	for _, listener := range listeners {
		go func() { _ = server.Serve(netutil.LimitListener(listener, mostConnections)) }() // It ends only with the monitor.
	}
	return func() { _ = server.Close() }
}

// askForHealth exits with 0 or 1, which is all that a container's health check may do.
func (f *monitorFlags) askForHealth(command *cobra.Command) error {
	address, err := f.listen.Get()
	if err != nil {
		return err
	}
	if address.Off() {
		address, _ = parseListen(usualPort)
	}
	host := address.Hosts[0]
	if host.IsUnspecified() {
		host = listen.Loopback(0).Hosts[0]
	}
	place := netip.AddrPortFrom(host, address.Port)
	client := &http.Client{Transport: &http.Transport{}, Timeout: longestRequest}
	request, err := http.NewRequestWithContext(command.Context(), http.MethodGet, fmt.Sprintf("http://%s/healthz", place), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		cause := fmt.Errorf("no monitor answers at %s: %w", place, errors.Unwrap(err))
		return exit.With(exit.Found, cause, fmt.Sprintf("start one with --listen %d", address.Port))
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	_, _ = fmt.Fprintln(command.OutOrStdout(), terminal.OneLine(strings.TrimSpace(string(answer))))
	if response.StatusCode != http.StatusOK {
		return exit.Found
	}
	return nil
}
