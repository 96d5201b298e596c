package settings

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
)

// Type says how a setting's text becomes a T.
//
// The text is parsed when the command asks for the value, and not when the flag is set. That way a value that a
// stronger source overrides, or that this command does not use, causes no error. It also keeps pflag from repeating a
// bad value, which may hold a password.
type Type[T any] struct {
	Parse func(text string) (T, error)
	// Hint follows an error of Parse, unless that error is an exit.Failure, which has its own.
	Hint string
}

// Flag declares a setting with one value of this type.
func (t Type[T]) Flag(flags *pflag.FlagSet, name, byDefault, usage string) Value[T] {
	flags.String(name, byDefault, usage)
	return Value[T]{Setting{flags.Lookup(name)}, t}
}

// ListFlag declares a repeatable setting whose items have this type.
func (t Type[T]) ListFlag(flags *pflag.FlagSet, name, usage string) Values[T] {
	return Values[T]{ListFlag(flags, name, usage), t}
}

func (t Type[T]) parse(setting Setting, text string) (T, error) {
	value, err := t.Parse(text)
	if failure, ok := errors.AsType[*exit.Failure](err); ok {
		return value, setting.Invalid(failure.Cause, failure.Hint)
	}
	if err != nil {
		return value, setting.Invalid(err, t.Hint)
	}
	return value, nil
}

// Value is a setting with one value of type T.
type Value[T any] struct {
	Setting
	valueType Type[T]
}

// Get returns the value. A setting that is empty and has no default gives the zero value.
func (v Value[T]) Get() (T, error) {
	if v.IsEmpty() && v.flag.DefValue == "" {
		var zero T
		return zero, nil
	}
	return v.valueType.parse(v.Setting, v.text())
}

// Values is a list whose items have type T.
type Values[T any] struct {
	List
	itemType Type[T]
}

// Get returns the items in order, or nil if there are none.
func (v Values[T]) Get() ([]T, error) {
	var values []T
	for _, item := range v.Items() {
		value, err := v.itemType.parse(v.Setting, item)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// Time is the type of a length of time, of a second or more.
var Time = Type[time.Duration]{Parse: parseTime, Hint: "write it like 10s or 5m"}

// parseTime takes a bare number as seconds.
func parseTime(text string) (time.Duration, error) {
	withUnit := text
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		withUnit += "s"
	}
	duration, err := time.ParseDuration(withUnit)
	if err != nil || duration < time.Second {
		return 0, fmt.Errorf("%q is not a time of one second or more", text)
	}
	return duration, nil
}
