package testbed

import (
	"errors"
	"fmt"

	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

// Testbed is the part of the simulated networks that lasts for a run.
type Testbed struct {
	*simnet.Core
	Layout Layout
	// VPN has NAT and a resolver, and waits for a client to start its server there.
	VPN       *sandbox.Host
	Endpoint  *endpoint.Client
	Authority *certs.Authority
	// Program is the path of dyetrace.
	Program string
	// Uplinked says that the internet is the real one. There is then no VPN host and no authority.
	Uplinked bool
}

// Build builds the usual layout.
func Build(program string, server *endpoint.Server) (*Testbed, error) {
	return UsualLayout().Build(program, server)
}

// Build must be called inside a sandbox. With no server it simulates the internet. With one it uses the real
// internet, and StartUplink must have returned first.
func (l Layout) Build(program string, server *endpoint.Server) (built *Testbed, err error) {
	l = l.OrUsual()
	if server == nil {
		built, err = buildSealed(program, l.VPNServer)
	} else {
		built, err = buildUplinked(program, *server)
	}
	if err != nil {
		return nil, fmt.Errorf("build the sandbox: %w", err)
	}
	built.Layout = l
	return built, nil
}

func buildSealed(program string, vpnServer simnet.Pair) (_ *Testbed, err error) {
	t := &Testbed{Program: program}
	t.Authority, err = certs.NewAuthority()
	if err != nil {
		return nil, err
	}
	t.Core, err = simnet.NewCore()
	if err != nil {
		return nil, err
	}
	var vpnErr, endpointErr error
	t.VPN, vpnErr = t.AddVPNServerAt(vpnServer, false)
	t.Endpoint, endpointErr = startEndpoint(t.Server, program, t.Authority)
	if err := errors.Join(vpnErr, endpointErr, t.startSecureDNS()); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Testbed) startSecureDNS() error {
	host, err := t.AddHost("secure-dns")
	if err != nil {
		return err
	}
	address := simnet.PublicResolverAddress
	files, err := t.Authority.Issue(host.Dir, address.V4.String())
	if err := errors.Join(err, t.Attach(host, address)); err != nil {
		return err
	}
	return simnet.StartResolver(host, simnet.Resolver{Listen: address.All(), CertificateFile: files.Certificate, KeyFile: files.Key})
}
