package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
)

// A replication has one publication that varve fills, and a pool that its
// trigger fills with new tables. Changing a publication locks it until the
// commit, so poolSize is how many open transactions can have created tables at
// once. The size is part of the stored format.
const poolSize = 15

func (c *config) pool() []string {
	names := make([]string, poolSize)
	for i := range names {
		names[i] = fmt.Sprintf("%s__pool%d", c.object, i+1)
	}
	return names
}

func (c *config) publications() []string { return append([]string{c.object}, c.pool()...) }

// Partitions are published under their own names: that is the only way to hear
// of one being truncated, and to know each one's replica identity.
func (c catalog) publicationOptions() string {
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
	if c.Version() >= 18 {
		options += ", publish_generated_columns = stored"
	}
	return options
}

// missingPublications lists those that the source's format calls for, and that it lacks.
func (c *config) missingPublications(f *facts) []string {
	wanted := c.publications()
	if f.format < 2 {
		wanted = wanted[:1]
	}
	return f.lacking(wanted)
}

func (c catalog) createPublicationsSQL(names []string) string {
	statements := make([]string, len(names))
	for i, name := range names {
		statements[i] = fmt.Sprintf("CREATE PUBLICATION %s WITH (%s)", name, c.publicationOptions())
	}
	return strings.Join(statements, ";\n")
}

func (c catalog) resetOptionsSQL(names []string) string {
	statements := make([]string, len(names))
	for i, name := range names {
		statements[i] = fmt.Sprintf("ALTER PUBLICATION %s SET (%s)", name, c.publicationOptions())
	}
	return strings.Join(statements, ";\n")
}

func (c catalog) planPublications(f *facts) (steps []step) {
	if missing := c.missingPublications(f); len(missing) > 0 {
		steps = append(steps, step{purpose: "create the publications", sql: c.createPublicationsSQL(missing)})
	}
	if len(f.misconfigured) > 0 {
		steps = append(steps, step{purpose: "make the publications publish every change", sql: c.resetOptionsSQL(f.misconfigured)})
	}
	if !f.members[c.object+".replication"] {
		steps = append(steps, step{purpose: "publish varve's heartbeat", sql: fmt.Sprintf("ALTER PUBLICATION %[1]s ADD TABLE %[1]s.replication", c.object)})
	}
	return steps
}

func (c catalog) checkOptions(f *facts) error {
	if len(f.misconfigured) == 0 {
		return nil
	}
	return fmt.Errorf("someone has changed what the publication %s publishes, so changes may be missing. Run `varve resync CONFIG`. "+
		"Or run %s; and start again, which marks every table as diverged", f.misconfigured[0], strings.ReplaceAll(c.resetOptionsSQL(f.misconfigured), "\n", " "))
}

// repairAfterMajorUpgrade lets the application write again, before anything else
// can fail. From 18 on, a table with FULL refuses UPDATE while a publication leaves
// out its generated columns, as one does that came from an earlier version.
func (c catalog) repairAfterMajorUpgrade(ctx context.Context, f *facts) error {
	if c.manual || c.Version() < 18 || f.slot != nil || len(f.misconfigured) == 0 {
		return nil
	}
	return c.take(ctx, step{purpose: "make the publications publish generated columns", sql: c.resetOptionsSQL(f.misconfigured), optional: true})
}

// streamedPublications lists the publications that the stream names.
//
// The server fails on a publication that did not exist yet where it decodes,
// and skips the tables of one that is not named. So the stream of a slot that
// is older than the pool goes without it, up to the first sign of format 2: a
// heartbeat or a note. No transaction that began before the pool commits after
// that sign, since the upgrade waits for those, and none before it has used the pool.
func (d *decoder) streamedPublications() []string {
	if d.baseline.PoolSince == 0 {
		return d.publications()[:1]
	}
	return d.publications()
}

// switchToPool ends the session at the first sign of format 2. The next one
// reads the current transaction again, with the pool.
func (d *decoder) switchToPool(ctx context.Context) error {
	if d.from.Repeat {
		return errors.New("the source has been upgraded since the stored position. Run the pipeline first")
	}
	f, err := d.catalog.facts(ctx)
	if err != nil {
		return err
	}
	since := d.tx.LSN
	err = d.interlude(ctx, time.Now(), func() {
		d.baseline.PoolSince = since
		d.baseline.Pool = f.Pool
		d.baseline.PoolVersion = f.PoolVersion
		d.keepBaseline()
	})
	if err != nil {
		return err
	}
	return delivery.ErrRestart
}

// lacking lists those of the publications that do not exist.
func (f *facts) lacking(publications []string) []string {
	return slices.DeleteFunc(slices.Clone(publications), func(name string) bool { return slices.Contains(f.publications, name) })
}
