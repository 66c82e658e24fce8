package changelogkafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varve-cdc/varve/internal/db/kafkaclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// The keys of the state topic, each after the part and a slash.
const (
	positionKey = "position"
	replayKey   = "replay/"
	noteKey     = "note/"
	requestKey  = "request/"
	reportKey   = "report/"
	tableKey    = "table/"
	topicKey    = "topic/"
)

const (
	// attemptTime bounds an attempt, so that an outage is reported while it lasts.
	attemptTime = 30 * time.Second
	// takeoverTime is how long a process that fenced us may need to show itself.
	takeoverTime = 2 * time.Second
)

// store commits a window's records and its position in one Kafka transaction.
// Taking the transactional id fences whoever held it, which is the one-writer rule.
type store struct {
	*config
	replication delivery.Replication
	stateTopic  string
	schemaIDs   map[string]int

	// reader follows the state topic. records holds our part of it up to read.
	reader  *kgo.Client
	read    int64
	records map[string]string
	// hasLostStart means that the topic's first records are deleted, and hasPosition that it has one of any part.
	hasLostStart, hasPosition bool

	producer *kgo.Client
	slab     slab
	failure  atomic.Pointer[error]
	// replayPieces is that of the last position. Load sets it right after a failed commit.
	replayPieces int
	*state
}

func (s *store) key(name string) []byte { return []byte(s.replication.Part + "/" + name) }

// follow reads the state topic up to the offsets that list gives.
func (s *store) follow(ctx context.Context, list func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)) (err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	if s.reader == nil {
		s.read, s.records = 0, map[string]string{}
		s.hasPosition = false
		start := map[string]map[int32]kgo.Offset{s.stateTopic: {0: kgo.NewOffset().AtStart()}}
		s.reader, err = s.cluster.Client(append(kafkaclient.ReadOptions(), kgo.ConsumePartitions(start))...)
		if err != nil {
			return err
		}
	}
	if s.read == 0 {
		if err := s.refuseEmptied(ctx); err != nil {
			return err
		}
	}
	ends, err := kafkaclient.Offsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return list(kadm.NewClient(s.reader), ctx, topics...)
	}, s.stateTopic)
	for err == nil && s.read < ends[0] {
		fetches := s.reader.PollFetches(ctx)
		err = kafkaclient.Explain(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			name, ours := strings.CutPrefix(string(r.Key), s.replication.Part+"/")
			s.read = r.Offset + 1
			s.hasPosition = s.hasPosition || !r.Attrs.IsControl() && strings.HasSuffix(string(r.Key), "/"+positionKey)
			if r.Attrs.IsControl() || !ours {
				return
			}
			s.records[name] = string(r.Value)
			if r.Value == nil {
				delete(s.records, name)
			}
		})
	}
	// A report or a request may be younger than the last position, and outlast it.
	if err == nil && s.hasLostStart && !s.hasPosition {
		return s.stateDeleted()
	}
	return err
}

func (s *store) withPrefix(prefix string) map[string]string {
	found := map[string]string{}
	for name, value := range s.records {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = value
		}
	}
	return found
}

// Peek implements delivery.Store.
func (s *store) Peek(ctx context.Context) (delivery.Stored, error) {
	if err := s.follow(ctx, (*kadm.Client).ListCommittedOffsets); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return delivery.Stored{}, err
	}
	_, stored, err := s.stored()
	return stored, err
}

// Load implements delivery.Store. It fences first, which settles a transaction
// in doubt, and reads to the very end, which no open transaction can then hide.
func (s *store) Load(ctx context.Context) (_ delivery.Stored, err error) {
	s.disconnect()
	s.failure.Store(nil)
	attempt, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	s.producer, err = s.cluster.Client(kgo.TransactionalID(strings.TrimSuffix("varve-"+s.replication.Name+"-"+s.replication.Part, "-")),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(int32(s.maxRecord)), kgo.ProducerLinger(5*time.Millisecond),
		kgo.MaxBufferedBytes(max(32<<20, 2*s.maxRecord)), kgo.TransactionTimeout(2*attemptTime))
	if err != nil {
		return delivery.Stored{}, err
	}
	if err := s.createStateTopic(attempt, s.producer); err != nil {
		return delivery.Stored{}, err
	}
	id, epoch, err := s.producer.ProducerID(attempt)
	if err != nil {
		return delivery.Stored{}, kafkaclient.Explain(fmt.Errorf("taking the transactional id: %w", err))
	}
	if err := s.refuseHanging(ctx, id, epoch, s.stateTopic); err != nil {
		return delivery.Stored{}, err
	}
	if err := s.follow(ctx, (*kadm.Client).ListEndOffsets); err != nil {
		return delivery.Stored{}, err
	}
	p, stored, err := s.stored()
	if err != nil {
		return stored, err
	}
	if p.Serial > 0 && p.Format != s.format {
		return stored, fault.FormatChanged.Of(fmt.Errorf("the topics of this replication have the format %s, not %s. "+
			"Change it back, or start a replication with another name", p.Format, s.format))
	}
	s.replayPieces = p.ReplayPieces
	stored.Replay, err = s.joinReplay(p)
	if err != nil {
		return stored, err
	}
	s.state, err = readState(p.Counters, s.withPrefix(tableKey), s.withPrefix(topicKey))
	if err != nil {
		return stored, err
	}
	if err := s.refuseIncomplete(); err != nil {
		return stored, err
	}
	if err := s.reviewCleanup(ctx); err != nil {
		return stored, err
	}
	return stored, s.refuseHanging(ctx, id, epoch, slices.Collect(maps.Keys(s.topics))...)
}

// produce sends a record within the transaction. A commit would succeed without
// one that failed, so the first failure is kept.
func (s *store) produce(ctx context.Context, r *kgo.Record, e *event.Event) {
	s.producer.Produce(ctx, r, func(r *kgo.Record, err error) {
		if err == nil {
			return
		}
		err = fmt.Errorf("topic %s: %w", r.Topic, err)
		if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
			if e != nil {
				err = fmt.Errorf("%w, at or near the %s, of %d bytes", err, e.Describe(), len(r.Value))
			}
			err = fault.Value.Of(fmt.Errorf("a record is too large: %w. Raise max_record_size and the topic's max.message.bytes, "+
				"or leave the column out with exclude_columns", err))
		}
		if e != nil && e.Op.IsRow() {
			err = fault.InRowsOf(e.TableName, err)
		}
		s.failure.CompareAndSwap(nil, &err)
	})
}

func (s *store) put(ctx context.Context, name, value string) {
	r := &kgo.Record{Topic: s.stateTopic, Key: s.key(name)}
	if value != "" {
		r.Value = []byte(value)
	}
	s.produce(ctx, r, nil)
}

// Commit implements delivery.Store.
func (s *store) Commit(ctx context.Context, w *delivery.Window) error {
	attempt, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	// A record that has been sent cannot be cancelled, only its client closed.
	defer context.AfterFunc(attempt, s.producer.Close)()
	err := s.transact(attempt, w)
	switch {
	case err == nil:
		return nil
	case attempt.Err() != nil:
		return fault.Transient(fmt.Errorf("the brokers have not answered for %s", attemptTime))
	case errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch):
		// A transaction that timed out looks the same. Only then may we fence back.
		_ = fault.Sleep(ctx, takeoverTime) // Peek fails too if ctx has ended.
		if found, peekErr := s.Peek(ctx); peekErr == nil && found.Token != w.Follows && found.Token != w.End.Token && s.replication.Part == "" {
			return fault.SecondWriter.Of(errors.New("a newer process of this replication has fenced this one, which therefore stops"))
		}
	default:
		// Left open, the transaction would hold readers back until it times out.
		if s.producer.AbortBufferedRecords(attempt) == nil {
			_ = s.producer.EndTransaction(attempt, kgo.TryAbort)
		}
	}
	return kafkaclient.Explain(err)
}

func (s *store) transact(ctx context.Context, w *delivery.Window) error {
	if err := s.producer.BeginTransaction(); err != nil {
		return err
	}
	if err := s.write(ctx, w); err != nil {
		return err
	}
	for key, value := range w.Notes {
		s.put(ctx, noteKey+key, value)
	}
	for _, r := range w.Served {
		s.put(ctx, requestKey+r.ID, "")
	}
	s.putPosition(ctx, w.End)
	if err := s.producer.Flush(ctx); err != nil {
		return err
	}
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return s.producer.EndTransaction(ctx, kgo.TryCommit)
}

// Requests implements delivery.Store.
func (s *store) Requests(ctx context.Context) (requests []delivery.Request, err error) {
	ctx, cancel := context.WithTimeout(ctx, takeoverTime)
	defer cancel()
	_, err = s.Peek(ctx)
	for id, table := range s.withPrefix(requestKey) {
		requests = append(requests, delivery.Request{ID: id, Table: strings.TrimPrefix(table, "resync ")})
	}
	return requests, err
}

// Request implements delivery.Store.
func (s *store) Request(ctx context.Context, r delivery.Request) error {
	client, err := s.cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	if err := s.createStateTopic(ctx, client); err != nil {
		return err
	}
	return kafkaclient.Explain(
		client.ProduceSync(ctx, &kgo.Record{Topic: s.stateTopic, Key: s.key(requestKey + r.ID), Value: []byte("resync " + r.Table)}).FirstErr(),
	)
}

func (s *store) disconnect() {
	for _, client := range []*kgo.Client{s.reader, s.producer} {
		if client != nil {
			client.Close()
		}
	}
	s.reader, s.producer = nil, nil
}

// Close implements delivery.Store.
func (s *store) Close(context.Context, bool) error {
	s.disconnect()
	return nil
}
