// Package losses remembers when a limit last dropped something without telling its sender. To the sender, that looks
// like a path that a VPN blocks. So while probes are being dropped, silence must not count as a pass.
package losses

import (
	"net/netip"
	"sync/atomic"
	"time"

	"dyetrace/internal/ipaddr"
)

// Latest holds the time of the last loss over each IP version, in Unix milliseconds. Zero means never.
type Latest struct {
	IPv4 int64 `json:"ipv4,omitempty"`
	IPv6 int64 `json:"ipv6,omitempty"`
}

// Log keeps nothing about who lost something. It is safe for concurrent use, and a nil Log notes nothing.
type Log struct {
	// Others, if set before use, returns the losses of the other nodes.
	Others func() []Latest

	ipv4, ipv6 atomic.Int64
}

// Note records a loss. An invalid source stands for a proxy, which carries both IP versions.
func (l *Log) Note(source netip.Addr) {
	if l == nil {
		return
	}
	now := time.Now().UnixMilli()
	if !source.IsValid() || ipaddr.Version(source) == 4 {
		l.ipv4.Store(now)
	}
	if !source.IsValid() || ipaddr.Version(source) == 6 {
		l.ipv6.Store(now)
	}
}

// Own returns this node's last losses.
func (l *Log) Own() Latest { return Latest{l.ipv4.Load(), l.ipv6.Load()} }

// Since reports whether any node has lost something over an IP version since the given time.
func (l *Log) Since(version int, since time.Time) bool {
	for _, node := range l.nodes() {
		latest := node.IPv4
		if version == 6 {
			latest = node.IPv6
		}
		if latest >= since.UnixMilli() {
			return true
		}
	}
	return false
}

// Last returns the time of the latest loss on any node in Unix milliseconds, or 0.
func (l *Log) Last() (last int64) {
	for _, node := range l.nodes() {
		last = max(last, node.IPv4, node.IPv6)
	}
	return last
}

func (l *Log) nodes() []Latest {
	if l == nil {
		return nil
	}
	nodes := []Latest{l.Own()}
	if l.Others != nil {
		nodes = append(nodes, l.Others()...)
	}
	return nodes
}
