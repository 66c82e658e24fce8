package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/delivery"
)

// Check implements delivery.Checker. It changes nothing.
func (c *config) Check(ctx context.Context) (findings []delivery.Finding) {
	add := func(requirement, found string, met bool, fix string) {
		if met {
			fix = ""
		}
		findings = append(findings, delivery.Finding{Requirement: requirement, Found: found, Fix: fix})
	}
	conn, f, err := c.inspect(ctx)
	defer conn.Release()
	add("source is reachable", pgclient.Place(c.conn), err == nil, fmt.Sprint(err))
	if err != nil {
		return findings
	}
	add("PostgreSQL 14 or later", conn.ParameterStatus("server_version"), conn.Version() >= 14, "upgrade the server")
	add("source is a primary", fmt.Sprint("in recovery: ", f.standby), !f.standby, "connect to the primary")
	add("wal_level is logical", f.walLevel, f.walLevel == "logical", "ALTER SYSTEM SET wal_level = logical; -- and restart the server")
	sender, err := pgclient.Connect(ctx, replicationConfig(c.conn))
	sender.Release()
	add("role may replicate", f.user, err == nil, fmt.Sprint(explainReplicationRefusal(err, f.user)))
	add(
		"replication slot exists or is free",
		fmt.Sprint(f.freeSlots, " free"),
		f.slot != nil || f.freeSlots > 0,
		"ALTER SYSTEM SET max_replication_slots = 20; -- and restart the server",
	)

	steps, today, err := c.plan(ctx, conn, f)
	tables := today.described
	add("tables can be followed", fmt.Sprint(len(tables), " selected"), err == nil, fmt.Sprint(err))
	if err != nil {
		return findings
	}
	var needed []step
	for _, s := range steps {
		if !s.optional && !s.upgrades {
			needed = append(needed, s)
		}
	}
	if c.manual {
		add("source is set up", fmt.Sprint(len(needed), " steps missing"), len(needed) == 0, "have a DBA run the output of `varve setup CONFIG --print`")
	}
	if lacking, err := conn.lackingRights(ctx, f, tables); err != nil {
		add("role has its rights", "unknown", false, err.Error())
	} else {
		add("role has its rights", fmt.Sprint(len(lacking), " missing"), len(lacking) == 0, strings.Join(lacking, " "))
	}
	advice, err := conn.advice(ctx, f, today)
	if err != nil {
		add("source's settings can be read", "no", false, err.Error())
	}
	return append(findings, advice...)
}

// lackingRights lists the statements that would give the role what it needs.
func (c catalog) lackingRights(ctx context.Context, f *facts, tables []*relation) (fixes []string, err error) {
	user := pgclient.Ident(f.user)
	need := func(lacking bool, fix string) {
		if lacking && !slices.Contains(fixes, fix) {
			fixes = append(fixes, fix)
		}
	}
	if !c.manual && (!f.hasSchema || f.Publication == 0) {
		fix, err := c.Value(ctx, "SELECT format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), "+
			"$1::text) WHERE NOT has_database_privilege(current_database(), 'CREATE')", user)
		if err != nil {
			return nil, err
		}
		need(fix != "", fix)
	}
	for _, t := range tables {
		rows, err := c.Rows(ctx, `SELECT has_schema_privilege(relnamespace, 'USAGE'), has_any_column_privilege(oid, 'SELECT'), row_security_active(oid),
			pg_has_role(relowner, 'USAGE'), relowner::regrole FROM pg_class WHERE oid = $1::oid`, formatOID(t.OID))
		if err != nil {
			return nil, err
		}
		for _, row := range rows { // There is none if it has been dropped.
			mayUse := row[0] == "t"
			maySelect := row[1] == "t"
			filtered := row[2] == "t"
			owns := row[3] == "t"
			owner := row[4]
			if c.settings.Snapshot {
				need(!mayUse, "GRANT USAGE ON SCHEMA "+pgclient.Ident(t.Schema)+" TO "+user+";")
				need(!maySelect, "GRANT SELECT ON "+t.ident()+" TO "+user+";")
				need(filtered, "ALTER ROLE "+user+" BYPASSRLS;")
			}
			need(!owns && !c.manual && len(c.planTable(f, t)) > 0, "GRANT "+owner+" TO "+user+";")
		}
	}
	return fixes, nil
}
