package logformat

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Digest is the start of a text's hash, for use in a name.
func Digest(text string, length int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:length]
}

var unplain = regexp.MustCompile(`[^a-z0-9_]`)

// PlainName spells a name with a to z, digits and underscores alone, and so that it starts with none of the last.
func PlainName(name string) string {
	plain := unplain.ReplaceAllString(strings.ToLower(name), "_")
	if strings.HasPrefix(plain, "_") {
		return "t" + plain
	}
	return plain
}

// FitName returns base and suffix joined, or, if that is longer than limit or
// taken, with base cut short and a hash of identity after it.
func FitName(base, suffix, identity string, limit int, taken func(string) (bool, error)) (string, error) {
	name := base + suffix
	for attempt := 0; ; attempt++ {
		if len(name) <= limit {
			isTaken, err := taken(name)
			if err != nil || !isTaken {
				return name, err
			}
		}
		tail := "_" + Digest(fmt.Sprint(identity, attempt), 8) + suffix
		name = strings.ToValidUTF8(base[:min(len(base), limit-len(tail))], "") + tail
	}
}

// BesideRoles returns the names that a source's columns go by in a row that also has the Roles, and perhaps more.
func BesideRoles(columns []string, more ...string) []string {
	names := make([]string, 0, len(columns))
	for _, name := range columns {
		for slices.Contains(Roles, name) || slices.Contains(more, name) || slices.Contains(names, name) {
			name += "_source"
		}
		names = append(names, name)
	}
	return names
}
