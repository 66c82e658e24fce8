package benthos

import (
	"regexp"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// mappings is the text of the config's mappings. A plugin cannot see that, so only varve's own binary sets it.
var mappings atomic.Pointer[string]

// WatchMappings has the inputs warn when a column is renamed that this Bloblang names.
func WatchMappings(text string) { mappings.Store(&text) }

func warnOfMappedRenames(log *service.Logger, parcels []delivery.Parcel) {
	text := mappings.Load()
	if text == nil || *text == "" {
		return
	}
	for _, parcel := range parcels {
		if e := parcel.Event; e.Op == event.DDL && e.Change.Type == event.RenameColumn {
			warnIfMapped(log, e, *text)
		}
	}
}

func warnIfMapped(log *service.Logger, e *event.Event, bloblang string) {
	column := regexp.QuoteMeta(e.Change.Column)
	named := regexp.MustCompile(`\.(before_|after_)?` + column + `\b|"` + column + `"`)
	if named.MatchString(bloblang) {
		log.Warnf("The column %s of %s is now called %s, and a mapping names it as it was. If that mapping hides it, its values now pass in clear. "+
			"mask_columns and exclude_columns follow a rename", e.Change.Column, e.TableName, e.Change.NewColumn)
	}
}
