package monitor

import (
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

// mappedFile finds the start, end, rights and file of each mapping, and how much of it differs from that file.
var mappedFile = regexp.MustCompile(`(?m)^([0-9a-f]+)-([0-9a-f]+) (....) .* (/.*)\n(?:[A-Z].*\n)*?Anonymous: +(\d+) kB`)

// releaseUnusedCode gives back the pages of the program's file. Starting up touches those of every command, and the monitor needs
// few of them again. Linux brings a page back from the file when it is next used.
func releaseUnusedCode() {
	program, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps")
	for _, found := range mappedFile.FindAllStringSubmatch(string(mappings), -1) {
		start, _ := strconv.ParseUint(found[1], 16, 64)
		end, _ := strconv.ParseUint(found[2], 16, 64)
		isWritable, file, isChanged := found[3][1] == 'w', found[4], found[5] != "0"
		if file == program && !isWritable && !isChanged {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
		}
	}
}
