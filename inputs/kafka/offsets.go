package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/varve-cdc/varve/internal/db/kafkaclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// maxMetadata is what a broker keeps with an offset, by default.
const maxMetadata = 4096

// Confirm implements delivery.Source. It commits the group's offsets, so that the
// usual tools show the lag. Only outputs that are not ours resume from them, at
// least once, so a commit that fails in a rebalance does no harm.
func (s *source) Confirm(ctx context.Context, end delivery.Checkpoint) error {
	var at cursor
	if err := json.Unmarshal([]byte(end.State), &at); err != nil {
		return err
	}
	offsets := map[int32]kgo.EpochOffset{}
	for partition, offset := range at.Offsets[1:] {
		offsets[int32(partition)] = kgo.EpochOffset{Epoch: -1, Offset: offset}
	}
	metadata := end.State
	if len(metadata) > maxMetadata {
		at.Debezium.Lanes = nil
		metadata = event.Marshal(at)
	}
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for i := range request.Topics[0].Partitions {
			if p := &request.Topics[0].Partitions[i]; p.Partition == 0 {
				p.Metadata = &metadata
			}
		}
		return nil
	})
	s.member.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{s.topic: offsets}, nil)
	return nil
}

// OwnStore implements delivery.Source.
func (s *source) OwnStore() delivery.Store { return groupStore{s} }

// groupStore reads back what Confirm has committed.
type groupStore struct{ *source }

func (g groupStore) Load(ctx context.Context) (delivery.Stored, error) {
	committed, err := kadm.NewClient(g.member).FetchOffsets(ctx, g.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return delivery.Stored{}, kafkaclient.Explain(fmt.Errorf("the offsets of the group %s: %w", g.group, err))
	}
	first, _ := committed.Lookup(g.topic, 0)
	if at := (cursor{}); json.Unmarshal([]byte(first.Metadata), &at) == nil && at.Format != 0 {
		return delivery.Stored{Checkpoint: at.Checkpoint()}, nil
	}
	return delivery.Stored{}, nil
}

func (g groupStore) Peek(ctx context.Context) (delivery.Stored, error) { return g.Load(ctx) }

func (groupStore) Commit(context.Context, *delivery.Window) error { return nil }

func (groupStore) Requests(context.Context) ([]delivery.Request, error) { return nil, nil }

func (g groupStore) Request(context.Context, delivery.Request) error {
	return fmt.Errorf("delete the offsets of the group %s to read its topics anew", g.group)
}

func (groupStore) Close(context.Context, bool) error { return nil }
