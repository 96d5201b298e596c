// Package web embeds the built page. dist is generated from src by `make generate`,
// and committed so that building dyetrace takes Go alone.
package web

import "embed"

// Dist holds the page's script, style sheet and icon, under dist/.
//
//go:embed dist
var Dist embed.FS
