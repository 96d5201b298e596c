// Package expect holds the few assertions that the project's tests repeat.
package expect

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

// Equal fails the test, and goes on, unless got and want are deeply equal.
// Empty and nil slices count as equal.
func Equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	g, w := reflect.ValueOf(&got).Elem(), reflect.ValueOf(&want).Elem()
	if g.Kind() == reflect.Slice && g.Len() == 0 && w.Len() == 0 {
		return
	}
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// Contains fails the test, and goes on, unless text holds every part.
func Contains(tb testing.TB, what, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// Lacks fails the test, and goes on, if text holds any part.
func Lacks(tb testing.TB, what, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			tb.Errorf("%s holds %q:\n%s", what, part, text)
		}
	}
}

// NoError ends the test if err is not nil.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Error fails the test, and goes on, unless err's message holds part.
func Error(tb testing.TB, err error, part string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		tb.Errorf("got error %v, want one with %q", err, part)
	}
}

// patience is far beyond anything that a test waits for, even on a loaded machine.
const patience = 30 * time.Second

// Eventually waits for a condition, and ends the test if it never holds.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
