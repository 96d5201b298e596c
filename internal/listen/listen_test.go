package listen

import (
	"errors"
	"net"
	"testing"

	"dyetrace/internal/expect"
)

func TestParse(t *testing.T) {
	for typed, want := range map[string]string{
		" OFF ": "off", ":443": ":443", "[::]:443": ":443", "0.0.0.0:443": "0.0.0.0:443", "LocalHost:0": "localhost:0",
		"[2001:DB8::1]:53": "[2001:db8::1]:53", "[::ffff:127.0.0.1]:80": "127.0.0.1:80",
	} {
		address, err := Parse(typed)
		expect.NoError(t, err)
		expect.Equal(t, typed, address.String(), want)
	}
	for typed, want := range map[string]string{"443": "HOST:PORT", "::1:443": "HOST:PORT", ":65536": "65535", "example.com:80": "not an IP address"} {
		_, err := Parse(typed)
		expect.Error(t, err, want)
	}
}

func TestOnlyADefaultPortMoves(t *testing.T) {
	holder, err := Open(Loopback(0), Protocols{UDP: true})
	expect.NoError(t, err)
	defer holder.Close()
	address, both := Loopback(holder.Port), Protocols{TCP: &net.ListenConfig{}, UDP: true}

	_, err = Open(address, both)
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Cause != InUse {
		t.Fatalf("got %v, want a port in use", err)
	}
	address.Movable = true
	moved, err := Open(address, both)
	expect.NoError(t, err)
	defer moved.Close()
	if moved.Port <= holder.Port || len(moved.TCP) != len(moved.UDP) {
		t.Errorf("moved from %d to %d, with %d TCP and %d UDP sockets", holder.Port, moved.Port, len(moved.TCP), len(moved.UDP))
	}
}
