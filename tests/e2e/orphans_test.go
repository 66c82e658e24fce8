package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// Without the event triggers, a row may come from a table that varve does not know yet.

// followWithoutTriggers has run once. A script that starts with asOwner makes tables that it may publish.
func followWithoutTriggers(t *testing.T) (src, dst rig.PostgresDB, pipeline *rig.Pipeline) {
	cluster := rig.SharedPostgres(t)
	src, dst = cluster.DB("src"), cluster.DB("dst")
	src.Run(t, `CREATE ROLE plain LOGIN REPLICATION; GRANT CREATE ON DATABASE src TO plain; GRANT CREATE ON SCHEMA public TO plain;`+asOwner+`
		CREATE TABLE m (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (10);`)
	plain := src
	plain.User = "plain"
	pipeline = rig.FromPostgres(t, plain, rig.LogTo(dst))
	pipeline.Run(t)
	return src, dst, pipeline
}

const asOwner = "SET ROLE plain;"

func TestANewTableThatLooksLikeAPartitionIsNoDivergence(t *testing.T) {
	t.Parallel()
	src, dst, pipeline := followWithoutTriggers(t)
	// This transaction is older than the table's place in the publication.
	application := rig.Connect(t, src)
	application.Run(t, "BEGIN; INSERT INTO m VALUES (1)")
	src.Run(t, asOwner+"CREATE TABLE staging (LIKE m)")
	process := pipeline.Follow(t)
	process.Says(t, "Waiting for the source's open transactions")
	application.Run(t, "INSERT INTO staging VALUES (2); COMMIT")
	awaitRows(t, process, dst, "staging", 1)
	require.NotContains(t, process.Stop(t), "diverged")
}

func TestAPartitionThatHasLeftForNoFollowedTableIsOneDivergence(t *testing.T) {
	t.Parallel()
	const fill = asOwner + `CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (id);
		CREATE TABLE m2a PARTITION OF m2 FOR VALUES FROM (10) TO (30);
		INSERT INTO m VALUES (11); INSERT INTO m VALUES (1); ALTER TABLE m2a SET (fillfactor = 90); INSERT INTO m VALUES (12);
		ALTER TABLE m DETACH PARTITION m2;`
	for name, afterwards := range map[string]string{
		"it has partitions itself": "",
		"it has moved to an archive": `CREATE TABLE archive (LIKE m) PARTITION BY RANGE (id);
			ALTER TABLE archive ATTACH PARTITION m2 FOR VALUES FROM (10) TO (30);`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src, _, pipeline := followWithoutTriggers(t)
			pipeline.Input["tables"] = []string{"public.m"}
			pipeline.Run(t)
			src.Run(t, fill+afterwards)
			require.Equal(t, 1, strings.Count(pipeline.Run(t), "public.m has diverged"))
		})
	}
}
