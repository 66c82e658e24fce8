package lakelog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/logformat"
)

// A request for a resync is a property of the state table, since setting one disturbs no writer.

// requestValue comes before the table, which may be empty.
const requestValue = "resync "

func requestProperty(part, id string) string {
	return "varve.request." + logformat.Digest(part, 8) + "." + id
}

func requestsOf(part string, properties map[string]string, served map[string]bool) (requests []delivery.Request) {
	for _, property := range slices.Sorted(maps.Keys(properties)) {
		if id, isRequest := strings.CutPrefix(property, requestProperty(part, "")); isRequest && !served[property] {
			requests = append(requests, delivery.Request{ID: id, Table: strings.TrimPrefix(properties[property], requestValue)})
		}
	}
	return requests
}

func fileRequest(ctx context.Context, address lake.Address, of delivery.Replication, r delivery.Request) error {
	l, err := lake.Open(ctx, address, true)
	if err != nil {
		return err
	}
	defer l.Close()
	state, err := home{l, of.Name}.ensureState(ctx)
	if err != nil {
		return err
	}
	return state.Commit(ctx, lake.Change{Set: map[string]string{requestProperty(of.Part, r.ID): requestValue + r.Table}})
}

func readRequests(ctx context.Context, address lake.Address, of delivery.Replication) (requests []delivery.Request, err error) {
	err = withStateTable(ctx, address, of.Name, func(_ home, state *lake.Table) error {
		requests = requestsOf(of.Part, state.Properties(), nil)
		return nil
	})
	if errors.Is(err, ErrNothingStored) {
		return nil, nil
	}
	return requests, err
}
