//go:build iceberg

package main

import _ "github.com/varve-cdc/varve/plugins/iceberg"
