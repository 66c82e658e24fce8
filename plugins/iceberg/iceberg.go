// Package iceberg registers the output changelog_iceberg with Benthos. It is apart from
// the package plugins because its libraries double a binary's size. Import both:
//
//	import (
//		_ "github.com/varve-cdc/varve/plugins"
//		_ "github.com/varve-cdc/varve/plugins/iceberg"
//	)
package iceberg

import (
	// It registers the component.
	_ "github.com/varve-cdc/varve/outputs/changelogiceberg"
)
