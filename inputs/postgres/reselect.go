package postgres

import (
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/source/life"
)

// findAgain ties the histories that a gap broke off to today's tables by their
// names, since on another server OIDs mean nothing.
func (tr *tracker) findAgain(today []*relation) {
	broken := tr.Tables()
	for _, t := range broken {
		tr.forget(t)
	}
	for _, t := range broken {
		if i := slices.IndexFunc(today, func(now *relation) bool { return now.TableName == t.TableName }); i >= 0 {
			for j := range t.Columns {
				if c := &t.Columns[j]; t.OID != today[i].OID || today[i].column(c.Name) != nil {
					c.Num = 0
				}
			}
			t.OID = today[i].OID
			tr.Keep(t)
		} else if t.Resync {
			tr.log.Warnf("%s is not at the source any more. Its history ends at the gap", t.TableName)
		}
	}
}

// patch takes a changed selection into use at the cursor.
func (tr *tracker) patch(today []*relation) {
	if tr.selection.Equal(tr.baseline.Selection) {
		return
	}
	tr.life.DDL(event.TableName{}, schemadiff.Patch(tr.selection.String()))
	tr.baseline.Selection = tr.selection
	tr.baseline.Settled = false
	tr.keepBaseline()
	described := map[oid]*relation{}
	for _, now := range today {
		described[now.OID] = now
	}
	tr.life.Reselect(tr.selection, life.Reselector[*table]{
		NameToday: func(t *table) (name event.TableName) {
			if now := described[t.OID]; now != nil {
				name = now.TableName
			}
			return name
		},
		Leave:   tr.leave,
		Exclude: func(t *table) { t.excludeAnew(tr.selection, described[t.OID]) },
	})
}

func (tr *tracker) takeRequests() {
	if tr.from.ResyncsAll() {
		tr.baseline.AcceptsGap = true
		tr.keepBaseline()
	}
	tr.life.TakeRequests(tr.from.Resync)
}
