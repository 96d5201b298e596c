package timezone

import (
	"strings"
	"sync"
)

// enclaves are zones so small that the places nearest to them mostly lie outside them.
var enclaves = []string{
	"Africa/Ceuta", "Australia/Broken_Hill", "Australia/Eucla", "Australia/Lindeman", "Australia/Lord_Howe",
	"Europe/Busingen", "Europe/Simferopol",
}

// subdivisions gives the zone in which most people of a state or province live, for
// countries where the nearest city is often across a border: Seattle is nearer to
// Boise than to Los Angeles, and Dallas to Denver than to Chicago.
var subdivisions = sync.OnceValue(func() map[string]string {
	zones := map[string]string{}
	for _, row := range [][3]string{
		{"US", "America/New_York", "Connecticut,Delaware,District of Columbia,Florida,Georgia,Maine,Maryland,Massachusetts,New Hampshire," +
			"New Jersey,New York,North Carolina,Ohio,Pennsylvania,Rhode Island,South Carolina,Vermont,Virginia,West Virginia"},
		{"US", "America/Chicago", "Alabama,Arkansas,Illinois,Iowa,Kansas,Louisiana,Minnesota,Mississippi,Missouri,Nebraska," +
			"North Dakota,Oklahoma,South Dakota,Tennessee,Texas,Wisconsin"},
		{"US", "America/Denver", "Colorado,Montana,New Mexico,Utah,Wyoming"},
		{"US", "America/Los_Angeles", "California,Nevada,Oregon,Washington"},
		{"US", "America/Phoenix", "Arizona"},
		{"US", "America/Detroit", "Michigan"},
		{"CA", "America/Toronto", "Ontario,Quebec"},
		{"CA", "America/Vancouver", "British Columbia"},
		{"CA", "America/Edmonton", "Alberta"},
		{"CA", "America/Regina", "Saskatchewan"},
		{"CA", "America/Winnipeg", "Manitoba"},
		{"AU", "Australia/Sydney", "Australian Capital Territory,New South Wales"},
		{"AU", "Australia/Melbourne", "Victoria"},
		{"AU", "Australia/Brisbane", "Queensland"},
		{"AU", "Australia/Adelaide", "South Australia"},
		{"AU", "Australia/Perth", "Western Australia"},
		{"AU", "Australia/Darwin", "Northern Territory"},
	} {
		for name := range strings.SplitSeq(row[2], ",") {
			zones[row[0]+"/"+name] = row[1]
		}
	}
	return zones
})
