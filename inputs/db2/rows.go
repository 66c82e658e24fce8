package db2

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/spill"
	"github.com/varve-cdc/varve/internal/source/poll"
)

func (d *database) Reading(t *poll.Table, c *poll.Capture, columns []poll.Column) poll.Reading {
	list := []string{"t.IBMSNAP_OPERATION", "u.IBMSNAP_UOWID", asText("u.IBMSNAP_LOGMARKER")}
	types := []event.Type{text, binary, wall}
	add := func(name string, t event.Type) {
		list = append(list, d.conn.Select(sqlshape.Column{Name: name, Type: t}))
		types = append(types, t)
	}
	for _, column := range columns {
		add(column.Name, column.Type)
	}
	for _, column := range columns {
		if column.Before != "" {
			add(column.Before, column.Type)
		}
	}
	key := keyPlaces(t, columns)
	return poll.Reading{
		Order:  []sqlshape.Column{{Name: "t.IBMSNAP_COMMITSEQ", Type: binary}, {Name: "t.IBMSNAP_INTENTSEQ", Type: binary}},
		Select: strings.Join(list, ", "), Types: types,
		From: c.ID + " t LEFT JOIN " + d.control("UOW") + " u ON u.IBMSNAP_COMMITSEQ = t.IBMSNAP_COMMITSEQ",
		Decode: func(row []event.Value) (*poll.Change, error) {
			change := &poll.Change{TxID: string(poll.ParseLSN(row[1])), Wall: row[2].Text}
			switch values, old := slices.Clip(row[3:3+len(columns)]), row[3+len(columns):]; row[0].Text {
			case "I":
				change.Op = event.Insert
				change.After = values
			case "D":
				change.Op = event.Delete
				change.Before = values
			case "U":
				change.Op = event.Update
				change.Before = make([]event.Value, len(columns))
				change.After = values
				for i := range columns {
					if columns[i].Before != "" { // Only a dropped column may lack one.
						change.Before[i], old = old[0], old[1:]
					}
				}
			default:
				return nil, fmt.Errorf("a row has the unknown operation %.10q", row[0].Text)
			}
			return change, nil
		},
		// Nothing tells a split update from a delete and an insert, but with one key they say the same.
		Join: func(first, second *poll.Change) bool {
			if first.Op != event.Delete || second.Op != event.Insert || key == nil ||
				slices.ContainsFunc(key, func(i int) bool { return !first.Before[i].Equal(second.After[i]) }) {
				return false
			}
			first.Op = event.Update
			first.After = second.After
			return true
		},
	}
}

// keyPlaces finds the primary key among the columns.
func keyPlaces(t *poll.Table, columns []poll.Column) (places []int) {
	for _, key := range t.Keys {
		for i := 0; i < len(key.Columns) && key.Kind == event.PrimaryKey; i++ {
			places = append(places, slices.IndexFunc(columns, func(c poll.Column) bool { return c.ID == key.Columns[i] }))
		}
	}
	if slices.Contains(places, -1) {
		return nil
	}
	return places
}

func (d *database) Scan(ctx context.Context, t *poll.Table, columns []poll.Column, each func([]event.Value) error) error {
	return scan(ctx, d.conn, t, columns, each)
}

func scan(ctx context.Context, conn sqldb.Conn, t *poll.Table, columns []poll.Column, each func([]event.Value) error) error {
	// The constant keeps the list from being empty.
	list := []string{"0"}
	types := []event.Type{number}
	for _, c := range columns {
		list = append(list, conn.Select(sqlshape.Column{Name: c.Name, Type: c.Type}))
		types = append(types, c.Type)
	}
	return conn.Query(
		ctx,
		"SELECT "+strings.Join(list, ", ")+" FROM "+t.ID+" FOR READ ONLY",
		types,
		func(row []event.Value) error { return each(row[1:]) },
	)
}

// Snapshot keeps writers out while it marks the log and reads the table, since
// Db2 has no view of the past. It reads into a temporary file, so that they wait
// for neither the target nor Capture.
func (d *database) Snapshot(ctx context.Context, t *poll.Table, columns []poll.Column) (_ *poll.Point, err error) {
	locker, err := d.server.Connect(ctx, false)
	if err != nil {
		return nil, err
	}
	defer locker.Close()
	// Older z/OS lacks this register, and has a timeout of its own.
	_, _ = locker.Exec(ctx, "SET CURRENT LOCK TIMEOUT 2")
	if err := locker.Begin(ctx, false); err != nil {
		return nil, err
	}
	if _, err := locker.Exec(ctx, "LOCK TABLE "+t.ID+" IN SHARE MODE"); err != nil {
		return nil, err
	}
	await, err := d.mark(ctx)
	if err != nil {
		return nil, err
	}
	rows := &spill.Rows{}
	point := &poll.Point{Rows: rows.Each, Release: rows.Close}
	point.Time, _, err = d.clock(ctx)
	if err == nil {
		err = scan(ctx, locker, t, columns, func(row []event.Value) error { point.Estimate++; return rows.Add(row) })
	}
	if err == nil {
		err = locker.Commit(ctx)
	}
	if err == nil {
		point.LSN, err = await()
	}
	if err != nil {
		rows.Close()
	}
	return point, err
}
