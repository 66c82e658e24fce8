package changelog

import (
	"context"
	"encoding/json"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
	"github.com/varve-cdc/varve/internal/sink/views"
)

// Target implements delivery.Target for a change log.
type Target struct {
	Database sqldb.Database
	Options
	Log *service.Logger
	// Tender, if set, gives the work that goes on beside a replication's writer.
	Tender func(delivery.Replication) delivery.Tender
}

// Place implements delivery.Target.
func (t *Target) Place() string { return "the log in " + t.Database.Place }

// Store implements delivery.Target.
func (t *Target) Store(r delivery.Replication) delivery.Store {
	writer := &Writer{options: t.Options, crowded: map[string]bool{}, sealedTypes: map[string]bool{}, views: views.NewKeeper(t.Database, t.Views)}
	store := target.NewStore(t.Database, OwnerOf(r.Name, r.Part), writer, t.Log)
	if t.Tender == nil {
		return store
	}
	return tendedStore{store, t.Tender(r)}
}

// Diary implements delivery.Diarist.
func (t *Target) Diary(replication string) delivery.Diary {
	return target.Diary{Database: t.Database, Owner: OwnerOf(replication, "")}
}

type tendedStore struct {
	*target.Store
	delivery.Tender
}

// Remove ends a replication's use of the target. Its history stays, and can
// still be read, so its position is only marked as ended.
func (t *Target) Remove(ctx context.Context, r delivery.Replication) error {
	return target.Retire(
		ctx,
		t.Database,
		OwnerOf(r.Name, r.Part),
		func(conn sqldb.Conn, own target.Position, last bool) error {
			var counters logformat.Counters
			if err := json.Unmarshal([]byte(own.Counters), &counters); err != nil || !t.Cleanup {
				return err
			}
			if last {
				return dropOwn(ctx, conn, ddlLayout(counters.RunID), descriptionLayout, commitLayout)
			}
			return dropOwn(ctx, conn, ddlLayout(counters.RunID))
		},
	)
}

// Check implements delivery.Checker.
func (t *Target) Check(ctx context.Context) []delivery.Finding { return target.Check(ctx, t.Database) }

// OwnerOf is whose stored state a log's is, for one part of a replication.
func OwnerOf(replication, part string) target.Owner {
	return target.Owner{Replication: delivery.Replication{Name: replication, Part: part}, Output: logformat.Output}
}
