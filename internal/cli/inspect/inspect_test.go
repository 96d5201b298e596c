package inspect_test

import (
	"testing"

	"dyetrace/internal/cli/clitest"
)

func TestMain(m *testing.M) {
	clitest.Main(m)
}

func TestScripts(t *testing.T) {
	clitest.Run(t, "testdata", clitest.Words{"recorded": clitest.Recorded(t), "captures": clitest.Captures})
}
