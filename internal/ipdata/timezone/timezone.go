// Package timezone estimates the time zone of a place from tzdata's zone table.
// The table has one city for each zone and no borders, so near a border between
// zones the estimate can be the neighbour's.
package timezone

import (
	_ "embed"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed zone.tab
var table string

type zone struct {
	name                string
	latitude, longitude float64
}

var byCountry = sync.OnceValue(func() map[string][]zone {
	zones := map[string][]zone{"XK": {{name: "Europe/Belgrade"}}} // IP data gives Kosovo a code, and the table does not
	for line := range strings.Lines(table) {
		if row := strings.Fields(line); !strings.HasPrefix(line, "#") {
			split := strings.LastIndexAny(row[1], "+-")
			zones[row[0]] = append(zones[row[0]], zone{row[2], degrees(row[1][:split], 2), degrees(row[1][split:], 3)})
		}
	}
	return zones
})

// degrees reads a sign, whole degrees in the given number of digits, and minutes.
func degrees(text string, digits int) float64 {
	whole, _ := strconv.ParseFloat(text[:1+digits], 64)
	minutes, _ := strconv.ParseFloat(text[:1]+text[1+digits:3+digits], 64)
	return whole + minutes/60
}

// OfCountry returns every zone of an ISO 3166 country code.
func OfCountry(country string) (names []string) {
	for _, z := range byCountry()[country] {
		names = append(names, z.name)
	}
	return names
}

// Estimate returns the likeliest zone of a place, or "" if the country is unknown,
// or has several and nothing chooses between them. Only the country is required.
func Estimate(country, subdivision string, latitude, longitude *float64) string {
	zones := slices.DeleteFunc(slices.Clone(byCountry()[country]), func(z zone) bool { return slices.Contains(enclaves, z.name) })
	if name := subdivisions()[country+"/"+subdivision]; name != "" {
		return name
	}
	if len(zones) == 1 {
		return zones[0].name
	}
	if latitude == nil || longitude == nil {
		return ""
	}
	const radian = math.Pi / 180
	nearest, best := "", math.Inf(-1)
	for _, z := range zones {
		a, b := *latitude*radian, z.latitude*radian
		// The cosine of the angle between two places grows as they get closer.
		if cosine := math.Sin(a)*math.Sin(b) + math.Cos(a)*math.Cos(b)*math.Cos((*longitude-z.longitude)*radian); cosine > best {
			nearest, best = z.name, cosine
		}
	}
	return nearest
}
