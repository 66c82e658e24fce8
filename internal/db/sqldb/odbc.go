//go:build odbc

package sqldb

import _ "github.com/alexbrainman/odbc" // It needs cgo and unixODBC, which the default build goes without.
