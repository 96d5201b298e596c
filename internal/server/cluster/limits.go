package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"dyetrace/internal/server/limits/ratelimit"
)

// sharedBuckets is so many that networks hardly ever share one, and so few that each stands for 256 IPv4 addresses.
const sharedBuckets = 1 << 24

// Share makes the limiters of this name count together on all nodes. While the store is down, each node counts
// alone. The keys hold no addresses.
func (n *Node) Share(name string, limiter *ratelimit.Limiter) {
	limiter.Shared = func(network netip.Prefix, policy ratelimit.Policy) time.Duration {
		s := n.sealer.Load()
		if s == nil {
			return 0
		}
		mac := hmac.New(sha256.New, []byte(s.secret))
		mac.Write([]byte(name + " " + network.String()))
		key := fmt.Sprintf("%slimit:%s:%d", n.prefix, name, binary.BigEndian.Uint32(mac.Sum(nil))%sharedBuckets)
		answer, _ := n.call(limitScript, []string{key}, milliseconds(policy.Every), strconv.Itoa(policy.Burst))
		if len(answer) == 0 {
			return 0
		}
		wait, _ := strconv.Atoi(answer[0])
		return time.Duration(wait) * time.Millisecond
	}
}
