package inspect

import (
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

func TestSampleCaptures(t *testing.T) {
	const ja3, ja4 = "5d0745bbce1edb21d8a3abb3de8c07fb", "t13d0308h2_40b44b994229_8ea44e28232e"
	for name, within := range map[string]string{
		"vxlan": "VXLAN", "geneve": "Geneve", "gre": "GRE", "erspan": "GRE", "ipip": "IP in IP", "tzsp": "TZSP",
		"plain": "", "mpls": "", "ip-fragments": "", "nflog": "", "wifi": "", "ppp": "", "version-2.3": "",
		"proxy-protocol-no-syn": "", "one-byte-first-no-syn": "", "padded-ack": "", "connect-kerberos": "",
	} {
		t.Run(name, func(t *testing.T) {
			flow := onlyHello(t, sample(t, name))
			expect.Equal(t, "the flow", []string{flow.TLS.JA3Hash, flow.TLS.JA4, strings.Join(flow.Within, ", ")}, []string{ja3, ja4, within})
			expect.Equal(t, "it has a SYN", flow.TCP.TCP != nil, !strings.HasSuffix(name, "no-syn"))
		})
	}

	dtls := onlyHello(t, sample(t, "dtls"))
	expect.Equal(t, "DTLS", []string{dtls.Transport, dtls.TLS.JA4[:23]}, []string{"dtls", "dd2d0307h2_40b44b994229"})
	sslv2 := onlyHello(t, sample(t, "sslv2-hello"))
	expect.Equal(t, "SSL 2", []string{sslv2.TLS.JA3, sslv2.TLS.JA4Raw}, []string{"769,47-53,,,", "t10i020000_002f,0035_"})
}

// onlyHello is for a capture that has one flow, and nothing that cannot be opened.
func onlyHello(t *testing.T, file []byte) Flow {
	t.Helper()
	flows := flowsOf(t, file)
	if len(flows) != 1 || flows[0].TLS.TLS == nil {
		t.Fatalf("not one flow with a hello: %+v", flows)
	}
	return flows[0]
}
