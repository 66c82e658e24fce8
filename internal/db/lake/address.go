// Package lake is what varve needs of Apache Iceberg: one namespace of a catalog, its tables'
// types, and writing, reading and committing their rows. It knows nothing of logs.
package lake

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// Address is a namespace as configured.
type Address struct {
	Catalog, Warehouse, Namespace string
	// Properties are Iceberg's own, for the catalog and the store. They hold the credentials.
	Properties map[string]string

	// file is the path of a SQLite catalog.
	file string
}

var plainNamespace = regexp.MustCompile(`^[a-z0-9][a-z0-9_]{0,127}$`)

// Resolve checks an address, without connecting.
func Resolve(a Address) (Address, error) {
	if !plainNamespace.MatchString(a.Namespace) {
		return a, errors.New("namespace must be 1 to 128 of a to z, digits and underscores, and not start with an underscore")
	}
	if path, isFile := strings.CutPrefix(a.Catalog, "sqlite:"); isFile {
		return a.inFile(strings.TrimPrefix(path, "//"))
	}
	// The parser's error would quote the URL.
	location, err := url.Parse(a.Catalog)
	switch {
	case err != nil || location.Scheme != "http" && location.Scheme != "https" || location.Host == "":
		return a, errors.New("catalog must be sqlite:PATH, or the http:// or https:// URL of a REST catalog")
	case location.User != nil || location.RawQuery != "":
		return a, errors.New("the catalog's URL takes no login and no options. Put them into properties, as `credential` or `token`")
	}
	a.Catalog = strings.TrimSuffix(strings.TrimSuffix(a.Catalog, "/"), "/v1")
	return a, nil
}

func (a Address) inFile(path string) (_ Address, err error) {
	if path == "" || path == ":memory:" {
		return a, errors.New("the catalog needs the path of a file, like sqlite:lake.db")
	}
	a.file, err = filepath.Abs(path)
	if err != nil {
		return a, err
	}
	a.Catalog = "sqlite:" + a.file
	folder := strings.TrimPrefix(a.Warehouse, "file://")
	switch {
	case a.isOnS3():
		return a, nil
	case folder == "" || strings.Contains(folder, "://"):
		return a, errors.New("a SQLite catalog needs a warehouse: a folder, or s3://BUCKET/PREFIX")
	}
	folder, err = filepath.Abs(folder)
	if strings.ContainsAny(folder, "%?#") {
		return a, fmt.Errorf("the warehouse %s has a %%, ? or # in its path, which Iceberg's readers take in different ways. Choose another folder", folder)
	}
	a.Warehouse = "file:///" + strings.TrimPrefix(filepath.ToSlash(folder), "/")
	return a, err
}

func (a Address) isOnS3() bool { return strings.HasPrefix(a.Warehouse, "s3://") }

// IsREST reports whether the catalog is a server.
func (a Address) IsREST() bool { return a.file == "" }

// Place names it for people, without secrets.
func (a Address) Place() string {
	if a.IsREST() && a.Warehouse != "" {
		return a.Catalog + ", warehouse " + a.Warehouse + ", namespace " + a.Namespace
	}
	return a.Catalog + ", namespace " + a.Namespace
}

// Qualify names a table for people.
func (a Address) Qualify(table string) string { return a.Namespace + "." + table }
