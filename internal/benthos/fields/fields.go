// Package fields holds the config fields that several components share.
package fields

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/event"
)

const (
	namePattern = `^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`
	nameRule    = "must be 1 to 40 letters, digits, hyphens or underscores, and start with a letter or digit"
)

// A field that may be left out has the default "", and is not Optional: `create` would
// print an optional one with a value that fails the lint, or with its example.

// IsSet reports whether such a field has a value.
func IsSet(conf *service.ParsedConfig, field string) bool {
	text, err := conf.FieldString(field)
	return err != nil || text != "" // Reading it reports the error.
}

// Name is a field whose value becomes part of objects' names.
func Name(name string) *service.ConfigField { return nameField(name, namePattern) }

// NameOrNone is a Name that may be left out.
func NameOrNone(name string) *service.ConfigField {
	return nameField(name, "^$|"+namePattern).Default("")
}

func nameField(name, pattern string) *service.ConfigField {
	return linted(service.NewStringField, name,
		fmt.Sprintf(`root = if !this.string().contains("${") && !this.string().re_match(%q) { %q }`, pattern, name+" "+nameRule))
}

// ParseName reads a Name.
func ParseName(conf *service.ParsedConfig, field string) (string, error) {
	name, err := conf.FieldString(field)
	if err == nil && !regexp.MustCompile(namePattern).MatchString(name) {
		err = errors.New(field + " " + nameRule)
	}
	return name, err
}

// Choice is a field that takes one of the choices, in any case and spacing.
func Choice[T ~string](name string, choices ...T) *service.ConfigField {
	return choiceField(name, choices, choices)
}

// ChoiceOrNone is a Choice that may be left out.
func ChoiceOrNone[T ~string](name string, choices ...T) *service.ConfigField {
	return choiceField(name, choices, append([]T{""}, choices...)).Default("")
}

func choiceField[T ~string](name string, listed, allowed []T) *service.ConfigField {
	names := make([]string, len(listed))
	for i, choice := range listed {
		names[i] = string(choice)
	}
	return linted(service.NewStringField, name, fmt.Sprintf(`root = if !this.string().lowercase().trim().re_match(%q) { %q }`,
		patternOf(allowed), name+" must be one of: "+strings.Join(names, ", ")))
}

// patternOf matches any of the choices, however its words are spaced. Bloblang parses that much faster than a list of them.
func patternOf[T ~string](choices []T) string {
	patterns := make([]string, len(choices))
	for i, choice := range choices {
		patterns[i] = strings.ReplaceAll(regexp.QuoteMeta(string(choice)), " ", `\s+`)
	}
	return "^(" + strings.Join(patterns, "|") + ")$"
}

// ParseChoice reads a Choice.
func ParseChoice[T ~string](conf *service.ParsedConfig, field string, choices ...T) (T, error) {
	text, err := conf.FieldString(field)
	if err != nil {
		return "", err
	}
	return event.Choose(field, text, choices...)
}

// ParseSize reads a string field that holds a number of bytes.
func ParseSize(conf *service.ParsedConfig, field string) (int, error) {
	text, err := conf.FieldString(field)
	if err != nil {
		return 0, err
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size < 1 || size > 1<<40 {
		return 0, fmt.Errorf("%s is %q; give a size like 1000000 or 16MiB", field, text)
	}
	return int(size), nil
}
