package lakelog

import (
	"context"
	"slices"
	"strconv"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// The two small tables that replications share. They are for readers, and varve needs nothing from them.
var (
	positionColumns = []lake.Column{
		{Name: "replication", Type: textType},
		{Name: "part", Type: textType},
		{Name: "complete_through", Type: lake.Storage(target.IntType)},
		{Name: logformat.CommitTimestamp, Type: lake.Storage(target.TimeType)},
	}
	descriptionColumns = []lake.Column{
		{Name: logformat.DDLType, Type: lake.Storage(event.Type{Kind: event.KindInt32})},
		{Name: logformat.DDLDescription, Type: textType},
	}
)

// announce tells readers through which transaction all tables are complete. It follows a commit's last step.
func (h home) announce(ctx context.Context, stateUUID string, serial int64, positions []target.Position) error {
	if len(positions) == 0 {
		return nil
	}
	t, err := h.ensureShared(ctx, target.PositionTable, positionColumns)
	if err != nil {
		return err
	}
	// This keeps a writer that has been overtaken from setting the position back. A new state table counts anew.
	property := propertySerial + "." + stateUUID
	announced, _ := strconv.ParseInt(t.Properties()[property], 10, 64)
	if announced > serial {
		return nil
	}
	was, err := t.ReadAll(ctx)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(slices.Clone(was), func(row []event.Value) bool { return row[0].Text == h.replication })
	isNews := false
	for _, p := range positions {
		row := []event.Value{event.Text(p.Name), event.Text(p.Part), event.Int(p.CompleteThrough), logformat.Timestamp(p.CommitTime)}
		isKnown := func(known []event.Value) bool { return slices.EqualFunc(known[:3], row[:3], event.Value.Equal) }
		isNews = isNews || !slices.ContainsFunc(was, isKnown)
		rows = append(rows, row)
	}
	if !isNews {
		return nil
	}
	if announced == 0 {
		if err := h.describeTypes(ctx); err != nil {
			return err
		}
	}
	return t.Replace(ctx, rows, lake.Change{Set: map[string]string{property: strconv.FormatInt(serial, 10)}})
}

func (h home) describeTypes(ctx context.Context) error {
	t, err := h.ensureShared(ctx, logformat.DescriptionTable, descriptionColumns)
	if err != nil {
		return err
	}
	present, err := t.ReadAll(ctx)
	if err != nil || len(present) >= len(event.DDLTypes) {
		return err
	}
	return t.Replace(ctx, logformat.DescriptionRows(), lake.Change{})
}
