package serveconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"dyetrace/internal/cli/settings"
	"dyetrace/internal/server"
	"dyetrace/internal/server/limits/capacity"
)

var (
	memoryType = settings.Type[int64]{
		Parse: parseMemory,
		Hint:  "write it like 512MB, 2GB or 1.5GiB, or pass --memory auto",
	}
	sizePattern  = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+)$`)
	bytesPerUnit = map[string]float64{"m": 1e6, "mb": 1e6, "g": 1e9, "gb": 1e9, "mib": 1 << 20, "gib": 1 << 30}
)

// parseMemory returns bytes, or 0 for auto.
func parseMemory(text string) (int64, error) {
	size := strings.ToLower(text)
	if size == "auto" {
		return 0, nil
	}
	parts := sizePattern.FindStringSubmatch(size)
	if parts == nil || bytesPerUnit[parts[2]] == 0 {
		return 0, fmt.Errorf("%q is not a number with MB, GB, MiB or GiB", text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // one that is too large is infinite
	bytes := number * bytesPerUnit[parts[2]]
	if bytes < capacity.LeastMemory {
		return 0, fmt.Errorf("%s is less than the %d MB that a server needs", text, capacity.LeastMemory/1_000_000)
	}
	return int64(min(bytes, capacity.MostMemory)), nil
}

func (f *Flags) readCaps(config *server.Config) error {
	memory, err := f.memory.Get()
	if err != nil {
		return err
	}
	machine := capacity.ThisMachine()
	machine.Memory = cmp.Or(memory, machine.Memory)
	config.Caps = machine.Caps()
	return nil
}
