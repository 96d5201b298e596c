package timezone

import (
	"slices"
	"testing"

	"dyetrace/internal/expect"
)

func TestEstimate(t *testing.T) {
	for _, c := range []struct {
		place, country, subdivision string
		latitude, longitude         float64
		want                        string
	}{
		{"Munich, near the enclave of Büsingen", "DE", "Bavaria", 48.14, 11.58, "Europe/Berlin"},
		{"Vigo, nearer to Lisbon", "ES", "", 42.24, -8.72, "Europe/Madrid"},
		{"Tenerife", "ES", "", 28.46, -16.25, "Atlantic/Canary"},
		{"San Francisco", "US", "", 37.77, -122.42, "America/Los_Angeles"},
		{"Seattle, nearer to Boise", "US", "Washington", 47.61, -122.33, "America/Los_Angeles"},
		{"Dallas, nearer to Denver", "US", "Texas", 32.78, -96.8, "America/Chicago"},
		{"Rio de Janeiro", "BR", "", -22.91, -43.17, "America/Sao_Paulo"},
		{"Chukotka, across the date line", "RU", "", 66, -172, "Asia/Anadyr"},
		{"no such country", "QQ", "", 0, 0, ""},
	} {
		expect.Equal(t, c.place, Estimate(c.country, c.subdivision, &c.latitude, &c.longitude), c.want)
	}
	expect.Equal(t, "one zone, no coordinates", Estimate("IN", "", nil, nil), "Asia/Kolkata")
	expect.Equal(t, "several zones, no coordinates", Estimate("US", "", nil, nil), "")
}

// IP data puts an address that it knows only by country in the middle of that country.
func TestACountryHasEveryZone(t *testing.T) {
	expect.Equal(t, "Phoenix", slices.Contains(OfCountry("US"), "America/Phoenix"), true)
	expect.Equal(t, "Toronto", slices.Contains(OfCountry("US"), "America/Toronto"), false)
	for place, zone := range subdivisions() {
		expect.Equal(t, place, slices.Contains(OfCountry(place[:2]), zone), true)
	}
}
