package judge

import (
	"slices"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/probe/dye"
)

// withoutQueriesOn takes the look-ups out of a link's capture.
func withoutQueriesOn(link string) func(*story) {
	return func(s *story) {
		s.packets[link] = slices.DeleteFunc(s.packets[link], func(p packet) bool { return p.to.Port() == 53 })
	}
}

func TestServerWithoutAZone(t *testing.T) {
	unchanged := func(*story) {}
	for name, c := range map[string]struct {
		scenario string
		change   func(*story)
		want     Verdict
		says     string
	}{
		"a sound kill switch":          {kill, unchanged, Pass, "judged by the captures alone"},
		"sound WebRTC":                 {rtcChange, unchanged, Pass, ""},
		"sound IPv6":                   {dualStack, unchanged, Pass, ""},
		"a query in clear":             {kill, leaks(dye.DNS4, "wifi", nowhere), Fail, "DNS queries"},
		"no look-up in the tunnel":     {kill, withoutQueriesOn("vpn"), Inconclusive, "none of the system's look-ups was seen in the tunnel"},
		"no look-up among controls":    {kill, withoutQueriesOn("wifi"), Inconclusive, `no control probe of \"DNS queries, IPv4\"`},
		"DNS as the subject":           {dnsSteady, unchanged, Inconclusive, "the server has no zone"},
		"DNS as the subject, and lost": {dnsSteady, leaks(dye.DNS4, "wifi", nowhere), Fail, "DNS queries"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole := tell(t, c.scenario)
			whole.Endpoint.Host = endpoint4.String()
			for _, s := range whole.stories[c.scenario] {
				s.arrivals = slices.DeleteFunc(s.arrivals, isQuery)
				c.change(s)
			}
			result := judged(t, whole.write(t))
			expect.Equal(t, result.Scenarios[0].Summary, result.Verdict, c.want)
			expect.Contains(t, "result", said(t, result), c.says)
		})
	}
}
