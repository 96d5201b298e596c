//go:build unix

package guard

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"dyetrace/internal/expect"
)

func encode(t *testing.T, plans ...Plan) *bytes.Buffer {
	var input bytes.Buffer
	for _, plan := range plans {
		expect.NoError(t, json.NewEncoder(&input).Encode(plan))
	}
	return &input
}

func TestServeTriesAllOfTheLastWholePlan(t *testing.T) {
	dir := t.TempDir()
	note := func(word string) Command {
		return Command{Args: []string{"sh", "-c", `echo "$0" >>log`, word}, Dir: dir}
	}
	needless := note("needless")
	needless.Unless = []string{"true"}
	needed := note("needed")
	needed.Unless = []string{"false"}
	input := encode(t,
		Plan{Now: []Command{note("first")}, AtEnd: []Command{note("replaced")}},
		Plan{Now: []Command{note("second")}, AtEnd: []Command{{Args: []string{"false"}}, note("last"), needless, needed}},
		Plan{Now: []Command{note("cut short")}, AtEnd: []Command{note("cut short")}},
	)
	input.Truncate(input.Len() - 2)
	expect.Error(t, Serve(input), "false: exit status 1")
	log, err := os.ReadFile(filepath.Join(dir, "log"))
	expect.NoError(t, err)
	expect.Equal(t, "what was run", string(log), "first\nsecond\nlast\nneeded\n")
}
