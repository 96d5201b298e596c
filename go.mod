module dyetrace

go 1.26.0

require (
	github.com/gopacket/gopacket v1.8.0
	github.com/maxmind/mmdbwriter v1.2.0
	github.com/oschwald/maxminddb-golang/v2 v2.10.0
	github.com/quic-go/qpack v0.6.0
	github.com/quic-go/quic-go v0.66.0
	golang.org/x/crypto v0.62.0
	golang.org/x/net v0.65.0
)

require (
	github.com/vishvananda/netlink v1.3.1 // indirect
	go4.org/netipx v0.0.0-20231129151722-fdeea329fbba // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)
