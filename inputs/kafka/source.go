package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varve-cdc/varve/internal/db/kafkaclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/source/debezium"
	"github.com/varve-cdc/varve/internal/source/relay"
)

const (
	formatVersion = 1
	// settleTime is how long a producer without transactions gets to deliver to
	// other partitions what it sent before a barrier, or with a key change.
	settleTime = time.Second
)

// cursor is a stored format.
type cursor struct {
	Format  int    `json:"kafka_format"`
	TopicID string `json:"topic_id"`
	// Offsets holds each partition's next offset, after the schema-change topic's.
	Offsets []int64 `json:"offsets"`
	// Taken counts the records read, and Order is the last of OrderHeader.
	Taken    int64             `json:"taken"`
	Order    int64             `json:"order,omitempty"`
	Counter  relay.Counter     `json:"counter"`
	Debezium debezium.Progress `json:"debezium,omitzero"`

	localIDs bool
}

// Checkpoint implements delivery.Mark.
func (c cursor) Checkpoint() delivery.Checkpoint {
	return delivery.Checkpoint{Position: fmt.Sprintf("%016d", c.Taken), CompleteThrough: c.Counter.Complete(),
		Split: c.Counter.Split(), LocalIDs: c.localIDs, State: event.Marshal(c)}
}

// source reads one topic.
type source struct {
	*config
	topic  string
	member *kgo.Client
}

// Close implements delivery.Source.
func (*source) Close() {}

// reading is one session's pass over the topic. Its first lane is the
// schema-change topic's, or else is not in the merger.
type reading struct {
	*source
	cursor
	merger
	feed    *delivery.Feed
	relay   *relay.Relay
	decoder *debezium.Decoder
	// made counts the current record's events that needed a position.
	made int
}

// Run implements delivery.Source.
func (s *source) Run(ctx context.Context, feed *delivery.Feed, from delivery.Resume) (err error) {
	r := &reading{source: s, feed: feed, cursor: cursor{Format: formatVersion, Offsets: []int64{-1}}}
	if from.State != "" {
		unreadable := json.Unmarshal([]byte(from.State), &r.cursor)
		if err := fault.CheckFormat("the stored position of "+s.topic, r.Format, formatVersion); err != nil {
			return err
		} else if unreadable != nil {
			return fault.Damaged(unreadable)
		}
	}
	r.localIDs = s.debezium
	r.decode = r.decodeRecord
	r.relay, err = relay.New(feed, from, s.settings, s.selection, s.log)
	if err != nil {
		return err
	}
	// Only a warning, since another topic's table may have been renamed to it.
	if err := r.relay.CheckExclusionsCanMatch(); err != nil {
		s.log.Warn(err.Error())
	}
	r.relay.Stamp, r.decoder = r.stamp, debezium.NewDecoder(s.log, s.cluster.Registry)
	options := append(kafkaclient.ReadOptions(), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	r.client, err = s.cluster.Client(options...)
	if err != nil {
		return err
	}
	defer r.client.Close()
	if err := r.open(ctx, from); err != nil {
		return err
	}
	if err := r.relay.Start(ctx, from, r.mark().Checkpoint()); err != nil {
		return err
	}
	for {
		next, err := r.peek(ctx)
		atEnd := s.settings.StopAtEnd && !slices.ContainsFunc(r.lanes, func(l *lane) bool { return l.next() < l.goal })
		switch {
		case err != nil:
		case next != nil && !atEnd:
			err = r.read(ctx, next)
		case atEnd:
			r.Counter.Inside = r.Counter.Inside && next != nil
			return r.feed.Commit(r.mark())
		default:
			err = r.Counter.Rest(feed, r.mark, r.relay)
			if err == nil {
				feed.CaughtUp(time.Now())
				err = r.fetch(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
}

// open finds where to read, and whether anything before that has been lost.
func (r *reading) open(ctx context.Context, from delivery.Resume) error {
	admin := kadm.NewClient(r.client)
	details, err := admin.ListTopics(ctx, r.topic)
	if err != nil {
		return kafkaclient.Explain(err)
	}
	var gap string
	id := details[r.topic].ID.String()
	if r.TopicID != "" && r.TopicID != id && details[r.topic].Err == nil {
		gap = "the topic " + r.topic + " was deleted and made again"
		r.Offsets = r.Offsets[:1]
	}
	r.TopicID = id
	assigned := map[string]map[int32]kgo.Offset{}
	stored := r.Offsets
	for _, topic := range []string{r.schemaTopic, r.topic} {
		if topic == "" {
			stored = stored[1:]
			continue
		}
		starts, err := kafkaclient.Offsets(ctx, admin.ListStartOffsets, topic)
		if err != nil {
			return err
		}
		ends, err := kafkaclient.Offsets(ctx, admin.ListEndOffsets, topic)
		if err != nil || len(ends) != len(starts) {
			return fault.Transient(errors.Join(err, errors.New("the partitions of "+topic+" are changing")))
		}
		if topic == r.schemaTopic && len(ends) > 1 {
			return fmt.Errorf("the schema-change topic %s has several partitions, so the order of its changes cannot be told. Give it one", topic)
		}
		assigned[topic] = map[int32]kgo.Offset{}
		for partition, start := range starts {
			offset := start
			if len(stored) > 0 && stored[0] >= 0 {
				offset = stored[0]
			} else if start > 0 {
				r.log.Warnf("The history from %s starts late: its partition %d no longer has the records before offset %d", topic, partition, start)
			}
			if offset < start || offset > ends[partition] {
				gap = fmt.Sprintf("topic %s, partition %d holds the offsets %d to %d, and the next one needed is %d: "+
					"retention has deleted records, or the cluster has lost them", topic, partition, start, ends[partition], offset)
				offset = start
			}
			stored, assigned[topic][int32(partition)] = stored[min(1, len(stored)):], kgo.NewOffset().At(offset)
			r.lanes = append(r.lanes, &lane{topic: topic, partition: int32(partition), fetched: offset, end: ends[partition], goal: ends[partition]})
		}
	}
	if from.ResyncsAll() {
		r.Order = 0
		r.Debezium.High = ""
		r.Debezium.Barrier = ""
		r.Debezium.Unkeyed = nil
		r.Debezium.Sent = 0
		r.Taken++
		r.relay.DivergeAll("a resync was requested, so changes may be missing or out of order")
	} else if gap != "" {
		return fault.Gap(gap)
	}
	r.client.AddConsumePartitions(assigned)
	r.listedAt = time.Now()
	return nil
}

func (r *reading) mark() delivery.Mark {
	c := r.cursor
	c.Offsets = make([]int64, 0, len(r.lanes)+1)
	if r.schemaTopic == "" {
		c.Offsets = append(c.Offsets, -1)
	}
	for _, l := range r.lanes {
		c.Offsets = append(c.Offsets, l.next())
	}
	return c
}

func header(r *kgo.Record, name string) (string, bool) {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value), true
		}
	}
	return "", false
}

func (r *reading) decodeRecord(ctx context.Context, raw *kgo.Record) (decoded *record, err error) {
	decoded = &record{Record: raw}
	if r.debezium {
		decoded.message, err = r.decoder.Decode(ctx, raw.Key, raw.Value)
		return decoded, err
	}
	order, _ := header(raw, kafkaclient.OrderHeader)
	decoded.order, _ = strconv.ParseInt(order, 10, 64)
	decoded.event, err = event.Parse(string(raw.Value))
	if err != nil {
		return nil, fmt.Errorf("%w. The topic must hold only events, as changelog_kafka writes them with format: events", err)
	}
	return decoded, nil
}

// read sends the next record on, unless waiting shows that another comes first.
func (r *reading) read(ctx context.Context, next *record) error {
	e := next.event
	if m := next.message; m != nil {
		e = m.Event
		if r.Debezium.Repeats(m, r.slot(next)) || m.Schema != nil && !debezium.IsBarrier(m, r.relay) {
			e = nil
		}
		_, changesKey := header(next.Record, "__debezium.newkey")
		if age := time.Since(
			next.Timestamp,
		); e != nil && age < settleTime && age > -settleTime &&
			(changesKey || len(r.lanes) > 1 && debezium.IsBarrier(m, r.relay)) {
			if err := fault.Sleep(ctx, settleTime-age); err != nil {
				return err
			}
			return r.listEnds(ctx)
		}
	}
	if e != nil {
		if err := r.Counter.Admit(ctx, e, r.feed, r.mark, r.relay); err != nil {
			return err
		}
	}
	r.take(next)
	r.Taken, r.made = r.Taken+1, 0
	if err := r.send(ctx, next, e != nil); err != nil {
		return fmt.Errorf("%s: %w", place(next.Record), err)
	}
	return nil
}

// slot is a record's place in Offsets.
func (r *reading) slot(of *record) int {
	if r.schemaTopic == "" {
		return of.lane + 1
	}
	return of.lane
}

func (r *reading) send(ctx context.Context, next *record, isNew bool) error {
	if next.message == nil {
		if next.order != 0 && r.Order != 0 && next.order != r.Order+1 {
			return fault.Gap(fmt.Sprintf("it is record %d of its topic's history, and %d was expected", next.order, r.Order+1))
		}
		r.Order = max(r.Order, next.order)
		return r.relay.Send(next.event)
	}
	if _, changesKey := header(next.Record, "__debezium.newkey"); changesKey && isNew {
		insert, err := r.peek(ctx)
		if err != nil {
			return err
		}
		if insert != nil && debezium.JoinKeyChange(next.message, insert.message) {
			if _, err := r.Debezium.Pass(next.message, r.slot(next)); err != nil {
				return err
			}
			r.take(insert)
			next = insert
		}
	}
	return r.Debezium.Apply(next.message, r.slot(next), len(r.lanes) > 1, r.relay)
}

func (r *reading) stamp(e *event.Event) {
	r.Counter.Stamp(e)
	if e.Position == "" && e.Op != event.Define {
		r.made++
		e.Position = fmt.Sprintf("%016d-%04d", r.Taken, r.made)
	}
}
