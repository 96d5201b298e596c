package datadir

import (
	"testing"

	"dyetrace/internal/expect"
)

func TestAServiceWithoutAHomeUsesItsStateDirectory(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", "")
	t.Setenv("STATE_DIRECTORY", "/var/lib/dyetrace:/var/lib/other")
	for home, want := range map[string]Dir{"": "/var/lib/dyetrace", "/home/site": "/home/site/.local/share/dyetrace"} {
		t.Setenv("HOME", home)
		dir, err := Default()
		expect.NoError(t, err)
		expect.Equal(t, "the folder with HOME="+home, dir, want)
	}
}

func TestNoFolderIsGuessedWithoutAHomeOrAStateDirectory(t *testing.T) {
	for _, name := range []string{"XDG_DATA_HOME", "STATE_DIRECTORY", "HOME"} {
		t.Setenv(name, "")
	}
	_, err := Default()
	expect.Equal(t, "it is refused", err != nil, true)
}
