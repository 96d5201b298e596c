package leaks

import "time"

// A tunnel does not answer once it has sent something in leastTries different seconds, over longestSilence, and received nothing.
// WireGuard's server answers within 10 s even if it has nothing to say, and its client then tries again every 5 s.
const (
	longestSilence = 30 * time.Second
	leastTries     = 4
	// keepAliveBytes is more than the keep-alive messages of one second, which expect no answer.
	keepAliveBytes = 64
	// initiationBytes is the message with which WireGuard's server asks for a handshake. It sends those when it does not hear us.
	initiationBytes = 148
)

// pulse tells a tunnel whose server has stopped answering from one that is only idle. The zero value is ready.
type pulse struct {
	sent, received int64
	firstTry       time.Time
	tries          int
}

// isAlive is given the tunnel's counts of bytes about once a second.
func (p *pulse) isAlive(sent, received int64, now time.Time) bool {
	switch {
	case received != p.received && received-p.received != initiationBytes:
		p.tries = 0
	case sent-p.sent > keepAliveBytes:
		if p.tries == 0 {
			p.firstTry = now
		}
		p.tries++
	}
	p.sent, p.received = sent, received
	return p.tries < leastTries || now.Sub(p.firstTry) < longestSilence
}
