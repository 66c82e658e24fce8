package postgres

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

const (
	checkpointKey = "checkpoint"
	requestKey    = "request "
)

// ownStore keeps the position at the source, for outputs that keep none.
type ownStore struct {
	*config
	conn catalog
}

func (s *ownStore) read(ctx context.Context, filter string) ([][]string, error) {
	if s.conn.PgConn == nil || s.conn.IsClosed() {
		var err error
		s.conn, err = s.connect(ctx)
		if err != nil {
			return nil, err
		}
	}
	rows, err := s.conn.Rows(ctx, "SELECT key, value FROM "+s.object+".positions WHERE "+filter)
	if pgclient.HasCode(err, "42P01") {
		return nil, nil // The source is not set up yet.
	}
	return rows, err
}

// Load implements delivery.Store.
func (s *ownStore) Load(ctx context.Context) (delivery.Stored, error) {
	stored := delivery.Stored{Notes: delivery.Notes{}}
	rows, err := s.read(ctx, "NOT starts_with(key, '"+requestKey+"')")
	for _, row := range rows {
		if row[0] == checkpointKey {
			err = json.Unmarshal([]byte(row[1]), &stored.Checkpoint)
		} else {
			stored.Notes[row[0]] = row[1]
		}
	}
	return stored, err
}

// Peek implements delivery.Store.
func (s *ownStore) Peek(ctx context.Context) (delivery.Stored, error) { return s.Load(ctx) }

// Requests implements delivery.Store.
func (s *ownStore) Requests(ctx context.Context) (requests []delivery.Request, err error) {
	rows, err := s.read(ctx, "starts_with(key, '"+requestKey+"')")
	for _, row := range rows {
		requests = append(requests, delivery.Request{ID: strings.TrimPrefix(row[0], requestKey), Table: row[1]})
	}
	return requests, err
}

// Request implements delivery.Store.
func (s *ownStore) Request(ctx context.Context, r delivery.Request) error {
	_, err := s.conn.Rows(ctx, "INSERT INTO "+s.object+".positions VALUES ($1, $2)", requestKey+r.ID, r.Table)
	return err
}

// Commit implements delivery.Store. The replication's lock keeps other writers
// out, and these outputs are promised no more than at least once.
func (s *ownStore) Commit(ctx context.Context, w *delivery.Window) error {
	changed := delivery.Notes{checkpointKey: event.Marshal(w.End)}
	for key, value := range w.Notes {
		changed[key] = value
	}
	for _, r := range w.Served {
		changed[requestKey+r.ID] = ""
	}
	_, err := s.conn.Rows(ctx, `WITH changed AS (SELECT * FROM json_each_text($1::json)),
		gone AS (DELETE FROM `+s.object+`.positions WHERE key IN (SELECT key FROM changed WHERE value = ''))
		INSERT INTO `+s.object+`.positions SELECT * FROM changed WHERE value <> '' ON CONFLICT (key) DO UPDATE SET value = excluded.value`, event.Marshal(changed))
	return err
}

// Close implements delivery.Store.
func (s *ownStore) Close(context.Context, bool) error {
	s.conn.Release()
	return nil
}
