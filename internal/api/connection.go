package api

import (
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules"
)

// NamedConnection is the answer at /api/v1/connection.
type NamedConnection struct {
	evidence.Connection
	Client rules.Client `json:"client"`
}
