// Package structure keeps the code as docs/architecture.md describes it.
package structure

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root    = "../.."
	module  = "github.com/varve-cdc/varve/"
	benthos = "github.com/redpanda-data/benthos/"
)

var positions = token.NewFileSet()

// productFiles parses all Go files but those of tests, by their packages' folders.
func productFiles(t *testing.T) map[string][]*ast.File {
	files := map[string][]*ast.File{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name == "tests" || entry.IsDir() && strings.HasPrefix(name, ".") && name != "." {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || path.Dir(name) == "." {
			return nil
		}
		file, err := parser.ParseFile(positions, filepath.Join(root, name), nil, parser.SkipObjectResolution)
		files[path.Dir(name)] = append(files[path.Dir(name)], file)
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

func architecture(t *testing.T) string {
	page, err := os.ReadFile(filepath.Join(root, "docs/architecture.md"))
	require.NoError(t, err)
	return string(page)
}

var quoted = regexp.MustCompile("`([^`]+)`")

// importRules reads the page's table of what each folder may import, so that the two cannot differ.
func importRules(t *testing.T) map[string][]string {
	_, section, found := strings.Cut(architecture(t), "| Folder | May import |")
	require.True(t, found)
	table, _, _ := strings.Cut(section, "\n\n")
	rules := map[string][]string{}
	for _, line := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(line, "|")
		for _, folder := range quoted.FindAllStringSubmatch(cells[1], -1) {
			rules[folder[1]] = []string{}
			for _, allowed := range quoted.FindAllStringSubmatch(cells[2], -1) {
				rules[folder[1]] = append(rules[folder[1]], allowed[1])
			}
			if strings.Contains(cells[2], "Benthos") {
				rules[folder[1]] = append(rules[folder[1]], "Benthos")
			}
		}
	}
	return rules
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

// ruleFor returns what the innermost listed folder around a package may import.
func ruleFor(rules map[string][]string, name string) (allowed []string, found bool) {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if allowed, found := rules[folder]; found {
			return allowed, true
		}
	}
	return nil, false
}

func TestPackagesImportOnlyWhatTheArchitectureAllows(t *testing.T) {
	rules := importRules(t)
	for folder, files := range productFiles(t) {
		name := strings.TrimPrefix(folder, "internal/")
		allowed, found := ruleFor(rules, name)
		require.True(t, found, "docs/architecture.md does not say what %s may import", folder)
		allowed = append(slices.Clip(allowed), "event", "fault")
		for _, file := range files {
			for _, spec := range file.Imports {
				imported := strings.Trim(spec.Path.Value, `"`)
				ours, isOurs := strings.CutPrefix(imported, module)
				if strings.HasPrefix(imported, benthos) {
					ours, isOurs = "Benthos", true
				}
				ours = strings.TrimPrefix(ours, "internal/")
				isAllowed := slices.ContainsFunc(allowed, func(folder string) bool { return within(ours, folder) })
				assert.True(t, !isOurs || isAllowed, "%s: %s may not import %s", positions.Position(spec.Pos()), name, ours)
			}
		}
	}
}

func TestTheArchitectureNamesEveryPackage(t *testing.T) {
	page := architecture(t)
	for folder := range productFiles(t) {
		name := "`" + strings.TrimPrefix(folder, "internal/") + "`"
		assert.True(t, strings.Contains(page, name), "docs/architecture.md does not name %s", name)
	}
}
