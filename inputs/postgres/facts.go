package postgres

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pglogrepl"

	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/pgclient"
)

// facts are the state of the source and of our objects in it.
type facts struct {
	server, user, walLevel string
	standby, superuser     bool
	walEnd                 lsn
	freeSlots              int
	slot                   *slotFacts

	versions
	// wrongOptions means that the publication does not publish what we need.
	wrongOptions bool
	// members holds the schema-qualified names of our own published tables.
	members map[string]bool

	// The replication's row, if its schema exists.
	hasSchema      bool
	name, instance string
	delivered      bool

	hasTriggerSchema bool
	triggerBody      string
}

type slotFacts struct {
	confirmed, restart lsn
	lost, active       bool
}

func parseLSN(text string) lsn {
	at, _ := pglogrepl.ParseLSN(text)
	return at
}

func (c catalog) facts(ctx context.Context) (*facts, error) {
	rows, err := c.Rows(ctx, `SELECT
		(SELECT system_identifier FROM pg_control_system()) || '/' || (SELECT oid FROM pg_database WHERE datname = current_database()),
		current_user, current_setting('wal_level'), pg_is_in_recovery(), current_setting('is_superuser'),
		CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END,
		current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots)`)
	if err != nil {
		return nil, err
	}
	row := rows[0]
	f := &facts{server: row[0], user: row[1], walLevel: row[2], standby: row[3] == "t", superuser: row[4] == "on", walEnd: parseLSN(row[5])}
	f.freeSlots, _ = strconv.Atoi(row[6])
	for _, read := range []func(context.Context, *facts) error{c.readSlot, c.readSchemas, c.readPublication, c.readReplication} {
		if err := read(ctx, f); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (c catalog) readSlot(ctx context.Context, f *facts) error {
	rows, err := c.Rows(ctx, `SELECT database = current_database() AND plugin = 'pgoutput', confirmed_flush_lsn, restart_lsn,
		wal_status = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL, active FROM pg_replication_slots s WHERE slot_name = $1`, c.object)
	if err != nil || len(rows) == 0 {
		return err
	}
	if rows[0][0] != "t" {
		return fmt.Errorf("the replication slot %s belongs to another database or plugin. Slot names are shared by the whole server: choose another name for the replication", c.object)
	}
	f.slot = &slotFacts{parseLSN(rows[0][1]), parseLSN(rows[0][2]), rows[0][3] == "t", rows[0][4] == "t"}
	return nil
}

// readSchemas refuses a schema of ours that a lesser role has made: what it put
// there would run with our rights.
func (c catalog) readSchemas(ctx context.Context, f *facts) error {
	rows, err := c.Rows(ctx, `SELECT n.nspname, o.rolname, o.rolsuper OR o.rolreplication AND n.nspname = $1,
		(SELECT prosrc FROM pg_proc WHERE pronamespace = n.oid AND proname = 'record_ddl')
		FROM pg_namespace n JOIN pg_roles o ON o.oid = n.nspowner WHERE n.nspname IN ($1, $2)`, c.object, c.triggerSchema)
	for _, row := range rows {
		if f.superuser && row[2] != "t" {
			return fmt.Errorf("the schema %s belongs to the role %s, and a superuser must not run what that role may have put there. Connect as that role, or drop the schema", row[0], row[1])
		}
		if row[0] == c.object {
			f.hasSchema = true
		} else {
			f.hasTriggerSchema, f.triggerBody = true, row[3]
		}
	}
	return err
}

func (c catalog) readPublication(ctx context.Context, f *facts) error {
	rows, err := c.Rows(ctx, `SELECT p.oid, p.xmin,
		pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot AND coalesce(to_jsonb(p)->>'pubgencols', 's') = 's',
		(SELECT string_agg(oid || ':' || xmin, ' ' ORDER BY oid) FROM pg_event_trigger
		 WHERE starts_with(evtname, $2 || '_') AND evtenabled = 'A' HAVING count(*) = 3),
		n.nspname || '.' || c.relname, r.oid
		FROM pg_publication p LEFT JOIN (pg_publication_rel r JOIN pg_class c ON c.oid = r.prrelid
			JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname IN ($1, $2)) ON r.prpubid = p.oid
		WHERE p.pubname = $1`, c.object, c.triggerSchema)
	f.members = map[string]bool{}
	for _, row := range rows {
		f.Publication, f.PublicationVersion, f.wrongOptions = parseOID(row[0]), row[1], row[2] != "t"
		if f.members[row[4]] = true; row[4] == c.triggerSchema+".notes" && row[3] != "" {
			f.Triggers = row[3] + " " + row[5]
		}
	}
	return err
}

func (c catalog) readReplication(ctx context.Context, f *facts) error {
	if !f.hasSchema {
		return nil
	}
	rows, err := c.Rows(ctx, "SELECT format_version, name, instance, delivered FROM "+c.object+".replication")
	if pgclient.HasCode(err, "42501") {
		return fmt.Errorf("%w. As its owner, run:\n%s;", err, c.grants(f.user))
	}
	if pgclient.HasCode(err, "42P01") || err == nil && len(rows) != 1 {
		return fmt.Errorf("the schema %s exists, but is not as varve makes it. Drop it, or choose another name for the replication", c.object)
	}
	if err != nil {
		return err
	}
	format, _ := strconv.Atoi(rows[0][0])
	if err := fault.CheckFormat("the source's schema "+c.object, format, formatVersion); err != nil {
		return err
	}
	if f.name, f.instance, f.delivered = rows[0][1], rows[0][2], rows[0][3] == "t"; f.name != c.settings.Name {
		return fmt.Errorf("the replication %q already has the objects named %s. Choose a name that differs by more than case or hyphens", f.name, c.object)
	}
	return nil
}

// checkServer refuses a server that cannot stream at all.
func (c catalog) checkServer(f *facts) error {
	switch {
	case c.Version() < 14:
		return fmt.Errorf("the source runs PostgreSQL %d, and varve needs 14 or later", c.Version())
	case f.standby:
		return fmt.Errorf("%s is a standby. Connect to the primary; with several hosts in the dsn, add target_session_attrs=primary", pgclient.Place(c.conn))
	case f.walLevel != "logical":
		return fmt.Errorf("the source's wal_level is %s, and varve needs logical. Run ALTER SYSTEM SET wal_level = logical; and restart the server", f.walLevel)
	}
	return nil
}

func noFreeSlot(purpose string) error {
	return fmt.Errorf("the source has no free replication slot %s. Drop an unused one with pg_drop_replication_slot, or raise max_replication_slots and restart the server", purpose)
}
