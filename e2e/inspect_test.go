//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/client/inspect"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

// inspected returns the flows that have a hello. The capture must have ended.
func (c *capture) inspected(t *testing.T) []inspect.Flow {
	t.Helper()
	var printed struct{ Flows []inspect.Flow }
	output := c.site.run(t, "", "sh", "-c", `"$0" inspect --json "$1"; [ $? != 2 ]`, binary(), c.file)
	expect.NoError(t, json.Unmarshal([]byte(output), &printed))
	return slices.DeleteFunc(printed.Flows, func(flow inspect.Flow) bool { return flow.TLS.TLS == nil })
}

func TestInspectAgreesWithTshark(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	c := s.capture(t)
	s.visit(t, launch{Browser: "chromium"})
	s.run(t, "", "curl", "-sS", "--cacert", s.authority, s.url)
	s.check(t, "--only", "quic")
	want := strings.Fields(c.fields(t, "tls.handshake.type == 1", "tls.handshake.ja3"))

	var printed struct{ Flows []inspect.Flow }
	expect.NoError(t, json.Unmarshal([]byte(s.run(t, "", binary(), "inspect", "--json", c.file)), &printed))
	var got []string
	transports := map[string]bool{}
	for _, flow := range printed.Flows {
		if flow.TLS.TLS != nil {
			got, transports[flow.Transport] = append(got, flow.TLS.JA3Hash), true
		}
	}
	expect.Equal(t, "JA3 hashes", slices.Compact(slices.Sorted(slices.Values(got))), slices.Compact(slices.Sorted(slices.Values(want))))
	expect.Equal(t, "transports", transports, map[string]bool{"tcp": true, "quic": true})
}

func TestInspectReadsOpenVPNAndDTLSAsTsharkDoes(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(sharedDir(t), "vpn.example")
	expect.NoError(t, err)
	secret := filepath.Join(filepath.Dir(files.Key), "secret")
	s.run(t, "", "openvpn", "--genkey", "secret", secret)
	server := simnet.ServerAddress.V4.String()
	connect := func(listening, serverCommand, connected, clientCommand string) {
		_, err := s.Server.Start(listening, "sh", "-c", serverCommand)
		expect.NoError(t, err)
		_, err = s.Device.Start(connected, "sh", "-c", clientCommand)
		expect.NoError(t, err)
	}
	recording := s.capture(t)

	// tshark reads the first, whose hello is in one packet. The same client splits the others.
	peer := fmt.Sprintf("exec openvpn --dev null --disable-dco --ca %s --cert %s --key %s ", files.Authority, files.Certificate, files.Key)
	for _, settings := range []string{
		"--port 1194",
		"--port 1195 --max-packet-size 200 --tls-auth " + secret,
		"--port 1196 --max-packet-size 200 --auth SHA512 --tls-auth " + secret,
		"--port 1197 --max-packet-size 200 --proto tcp-SIDE",
	} {
		connect("Socket Buffers", peer+"--verb 3 --tls-server --dh none "+strings.Replace(settings, "SIDE", "server", 1),
			"Peer Connection Initiated", peer+"--tls-client --nobind --remote "+server+" "+strings.Replace(settings, "SIDE", "client", 1))
	}
	// This hello is in fragments, and is sent again with a cookie.
	identity := " -cert " + files.Certificate + " -key " + files.Key
	connect("ACCEPT", "sleep 99 | openssl s_server -dtls -listen -accept "+server+":4444"+identity,
		"Verify return code", "sleep 99 | openssl s_client -dtls -mtu 256 -servername vpn.example -connect "+server+":4444")

	const hellos = "udp.port == 1194 and tls.handshake.ja3 or dtls.handshake.ja3"
	byTshark := strings.Fields(recording.fields(t, hellos, "tls.handshake.ja3", "dtls.handshake.ja3"))
	openVPN, dtls := byTshark[0], byTshark[len(byTshark)-1]
	var got []string
	for _, flow := range recording.inspected(t) {
		got = append(got, flow.Transport+" "+flow.TLS.JA3Hash)
	}
	expect.Equal(t, "the hellos", got,
		[]string{"udp " + openVPN, "udp " + openVPN, "udp " + openVPN, "tcp " + openVPN, "dtls " + dtls, "dtls " + dtls})
}

// curl fetches each answer over one connection, so they describe the same hello.
func TestDiffReadsEveryAnswerOfTheSite(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	dir := sharedDir(t)
	for _, version := range []string{"--http2", "--http1.1"} {
		args := []string{"-sS", version, "--cacert", s.authority, "--output-dir", dir}
		for _, route := range []string{"v1/connection", "all", "tls", "raw"} {
			args = append(args, "-O", s.url+"/api/"+route)
		}
		s.run(t, "", "curl", args...)
		for _, file := range []string{"all", "tls", "raw"} {
			said := s.run(t, "", binary(), "diff", "--strict", filepath.Join(dir, "connection"), filepath.Join(dir, file))
			expect.Contains(t, version+" "+file, said, "No difference in tls")
			expect.Lacks(t, version+" "+file, said, ": tls.") // which would begin a field that was not compared
			expect.Equal(t, version+" "+file+" has HTTP", strings.Contains(said, "No difference in tls, http"), file == "all")
		}
	}
}
