package clitest

import (
	"net/http"
	"net/http/httptest"

	"github.com/rogpeppe/go-internal/testscript"
)

// Mirror is the word `mirror`. It serves the folder "mirror" on loopback, and puts its URL in $MIRROR.
func Mirror(ts *testscript.TestScript, _ bool, _ []string) {
	server := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs("mirror"))))
	ts.Defer(server.Close)
	ts.Setenv("MIRROR", server.URL)
}
