package fingerprint_test

import (
	"encoding/hex"
	"fmt"
	"log"

	"dyetrace/fingerprint"
)

func ExampleParseClientHello() {
	records, err := hex.DecodeString("16030100810100007d0303000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f" +
		"00000613011302c02f0100004e00000011000f00000c736974652e6578616d706c65000a00060004001d0017000b00020100" +
		"000d0006000404030804001000050003026832001b0003020002001c00024001002b00050403040303")
	if err != nil {
		log.Fatal(err)
	}
	hello, err := fingerprint.ParseClientHello(records)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hello.ServerName, hello.ALPN)
	fmt.Println(hello.JA3())
	fmt.Println(hello.JA3Hash())
	fmt.Println(hello.JA4())
	// Output:
	// site.example [h2]
	// 771,4865-4866-49199,0-10-11-13-16-27-28-43,29-23,0
	// 5d0745bbce1edb21d8a3abb3de8c07fb
	// t13d0308h2_40b44b994229_8ea44e28232e
}
