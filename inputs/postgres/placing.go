package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// place finds the root of a partition that no trigger reported.
func (d *decoder) place(ctx context.Context, w *wireTable) error {
	w.placed = true
	roots := d.tablesWhere(func(t *table) bool { return t.Partitioned && t.Status == following })
	if len(roots) == 0 || d.tables[w.RelationID] != nil {
		return nil
	}
	root, isOrphan, err := d.rootOf(ctx, w.RelationID)
	if err != nil {
		return err
	}
	name := w.Namespace + "." + w.RelationName
	reason := "rows came from " + name + ", which has been dropped or detached since and may have been its partition"
	for _, t := range roots {
		if root == t.OID {
			t.putLeaf(leaf{OID: w.RelationID, Name: name, Full: w.ReplicaIdentity == 'f'})
			d.Keep(t)
			d.surveyDue.Store(true)
		} else if isOrphan && d.baseline.Triggers == "" && d.explains(t, w) && t.Diverged != reason {
			d.diverge(t, reason)
		}
	}
	return nil
}

// rootOf asks today's catalog why the stream has brought a relation's row. One that has been
// published as a table of its own has no root, also if it was attached later. An orphan is
// one for which nothing explains the row, so that a table that it has left may have sent it.
func (d *decoder) rootOf(ctx context.Context, id oid) (root oid, isOrphan bool, err error) {
	memberships := render("memberships", d.catalog.scope())
	rows, err := d.catalog.Rows(ctx, `SELECT root, EXISTS (SELECT FROM `+memberships+` WHERE m.prrelid = root), own.age >= age($2::xid)
		FROM pg_class c,
			LATERAL (SELECT max(age(m.xmin)) FROM `+memberships+` WHERE m.prrelid = c.oid) own(age),
			LATERAL (SELECT CASE WHEN own.age IS NULL THEN pg_partition_root(c.oid)::oid END) above(root)
		WHERE c.oid = $1::oid`, formatOID(id), fmt.Sprint(d.tx.XID))
	if err != nil || len(rows) == 0 {
		return 0, true, err
	}
	root = parseOID(rows[0][0])
	cameThroughItsRoot := rows[0][1] == "t" || d.tables[root] != nil
	wasPublishedBeforeTheTransaction := rows[0][2] == "t"
	// A transaction that began earlier may yet have written to it after it was published.
	seenAt, wasSeen := d.seenAlone[id]
	wasAloneBeforeTheCommit := wasSeen && seenAt <= d.tx.LSN
	return root, !cameThroughItsRoot && !wasPublishedBeforeTheTransaction && !wasAloneBeforeTheCommit, nil
}

// noteNewTables comes before they are published. Their rows of later commits have come through no other table.
func (tr *tracker) noteNewTables(ctx context.Context, today inventory) error {
	maps.DeleteFunc(tr.seenAlone, func(id oid, _ lsn) bool {
		_, exists := today.names[id]
		return !exists
	})
	unnoted := slices.DeleteFunc(slices.Clone(today.described), func(r *relation) bool {
		return tr.tables[r.OID] != nil || tr.seenAlone[r.OID] != 0
	})
	if len(unnoted) == 0 {
		return nil
	}
	now, err := tr.catalog.Value(ctx, "SELECT pg_current_wal_insert_lsn()")
	if err != nil {
		return err
	}
	for _, r := range unnoted {
		tr.seenAlone[r.OID] = parseLSN(now)
	}
	return nil
}
