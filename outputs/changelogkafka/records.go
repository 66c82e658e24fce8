package changelogkafka

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varve-cdc/varve/internal/db/kafkaclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/logformat"
)

// superseded is the optype of the marker that voids an unfinished snapshot.
const superseded = "SUPERSEDED"

// shape is the fields of a table's records, for rows with these names.
type shape struct {
	names      []string
	definition *event.Table
	key        []string
	// fields ends with the roles, and quoted holds each as a JSON object's key.
	fields, quoted []string
	roles          []string
	values         []event.Value

	keyEncoder, valueEncoder *avroEncoder
}

func (s *store) write(ctx context.Context, w *delivery.Window) error {
	if w.Abandon {
		if err := s.abandon(ctx, w.End); err != nil {
			return err
		}
	}
	if w.End.Snapshot == nil || s.counters.IsPart {
		s.counters.Unfinished = nil
	}
	s.counters.IsPart = w.End.Revocable != ""
	if s.counters.Unfinished == nil && (w.End.Snapshot != nil || s.counters.IsPart) {
		s.counters.Unfinished = map[int]int64{}
	}
	var scratch rowScratch
	for _, e := range w.Events {
		if e.Withheld {
			continue // Records carry their own shape.
		}
		var err error
		switch e.Op {
		case event.DDL:
			err = s.writeDDL(ctx, e)
		case event.Define:
			err = s.define(ctx, e)
		default:
			err = s.writeChange(ctx, e, &scratch)
		}
		// A snapshot's number may yet be given to another transaction.
		if err == nil && e.Op != event.Define && e.TransactionID > s.counters.Mapped && w.End.Snapshot == nil {
			err = s.writeTransaction(ctx, e.Transaction)
		}
		if err != nil {
			return err
		}
	}
	hasChanges := slices.ContainsFunc(w.Events, func(e *event.Event) bool { return e.Op != event.Define })
	if !hasChanges && w.End.Interlude && w.End.CompleteThrough > s.counters.Mapped {
		return s.writeTransaction(ctx, event.Transaction{TransactionID: w.End.CompleteThrough, CommitTime: w.End.CommitTime})
	}
	return nil
}

// rowScratch is what neighbouring rows can reuse.
type rowScratch struct {
	stamps logformat.Stamps
	rows   []event.LogRow
	entry  logformat.Entry
}

func (s *store) writeChange(ctx context.Context, e *event.Event, scratch *rowScratch) error {
	t := s.tableOf(ctx, e)
	_, isNoted := s.counters.Unfinished[t.ID]
	if inSnapshot := s.counters.Unfinished != nil; inSnapshot && !isNoted {
		s.counters.Unfinished[t.ID] = s.counters.Sequences[t.ID]
	}
	if s.format == formatEvents {
		return s.writeEvent(ctx, t, e)
	}
	scratch.rows = e.AppendLogRows(scratch.rows[:0])
	for _, row := range scratch.rows {
		s.counters.Sequences[t.ID]++
		scratch.entry = logformat.Entry{LogRow: row, Event: e, Sequence: s.counters.Sequences[t.ID]}
		if err := s.writeRow(ctx, t, &scratch.entry, &scratch.stamps); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) define(ctx context.Context, e *event.Event) error {
	t := s.tableOf(ctx, e)
	if !t.Definition.Equal(e.Definition) || t.Layout != e.Layout {
		t.Definition = e.Definition
		t.Layout = e.Layout
		s.keep(ctx, t)
	}
	if s.format == formatEvents {
		return s.writeEvent(ctx, t, e)
	}
	_, err := s.topicOf(ctx, t)
	return err
}

// keyOf returns a row's key, which in the layout columns is the one it ends with.
func keyOf(e *event.Event, row event.Image) event.Image {
	key := event.Image{Names: e.Key, Values: make([]event.Value, len(e.Key))}
	prefix := ""
	if e.Layout == event.Columns {
		prefix = "after_"
		if e.Op == event.Delete {
			prefix = "before_"
		}
	}
	for i, name := range e.Key {
		key.Values[i] = row.At(i, prefix+name)
	}
	return key
}

// partitionOf goes by a key's values alone, so that renaming a column or
// changing a schema moves no row. Rows without a key keep their order in one.
func (t *topic) partitionOf(key event.Image) int32 {
	if len(key.Names) == 0 || t.Partitions == 1 {
		return 0
	}
	return int32(crc32.ChecksumIEEE([]byte(key.Identity(key.Names))) % uint32(t.Partitions))
}

func (s *store) writeEvent(ctx context.Context, t *table, e *event.Event) error {
	topic, err := s.topicOf(ctx, t)
	if err != nil {
		return err
	}
	if e.Phase != "" {
		t.Partial = e.Phase == event.Begins
		s.keep(ctx, t)
	}
	s.counters.Orders[topic.Name]++
	r := &kgo.Record{Topic: topic.Name, Value: e.AppendJSON(make([]byte, 0, 512)),
		Headers: []kgo.RecordHeader{{Key: kafkaclient.OrderHeader, Value: strconv.AppendInt(nil, s.counters.Orders[topic.Name], 10)}}}
	if e.Op.IsRow() && len(e.Key) > 0 {
		key := keyOf(e, e.Image())
		r.Key, r.Partition = key.AppendJSON(nil), topic.partitionOf(key)
	}
	s.produce(ctx, r, e)
	return nil
}

func (s *store) shapeOf(t *table, e *event.Event, names []string) *shape {
	if sh := t.shape; sh != nil && sh.definition == e.Definition && event.SameNames(sh.names, names) && event.SameNames(sh.key, e.Key) {
		return sh
	}
	sh := &shape{names: names, definition: e.Definition, key: e.Key, roles: append(slices.Clip(s.roles), logformat.Unavailable)}
	sh.fields = append(logformat.BesideRoles(names, s.roles...), sh.roles...)
	for _, name := range sh.fields {
		sh.quoted = append(sh.quoted, string(event.AppendQuoted(nil, name))+":")
	}
	t.shape = sh
	return sh
}

func (s *store) writeRow(ctx context.Context, t *table, entry *logformat.Entry, stamps *logformat.Stamps) error {
	topic, err := s.topicOf(ctx, t)
	if err != nil {
		return err
	}
	sh := s.shapeOf(t, entry.Event, entry.Names)
	key := keyOf(entry.Event, entry.Image)
	sh.values = append(sh.values[:0], entry.Values...)
	for _, role := range sh.roles {
		sh.values = append(sh.values, stamps.Value(role, entry))
	}
	r := s.slab.record()
	r.Topic = topic.Name
	r.Partition = topic.partitionOf(key)
	if err := s.encode(ctx, t, topic, sh, key, r); err != nil {
		return fault.InRowsOf(entry.Event.TableName, fault.Value.Unless(fmt.Errorf("the %s: %w", entry.Event.Describe(), err)))
	}
	s.produce(ctx, r, entry.Event)
	return nil
}

// encode fills a record from the shape's values.
func (s *store) encode(ctx context.Context, t *table, topic *topic, sh *shape, key event.Image, r *kgo.Record) error {
	if s.format == formatAvro {
		return s.encodeAvro(ctx, t, topic, sh, key, r)
	}
	if len(key.Names) > 0 {
		r.Key = key.AppendJSON(s.slab.room(32))
	}
	values, size := sh.values, 2
	if !values[len(values)-1].Known() {
		values = values[:len(values)-1] // Nothing is unavailable.
	}
	for i, v := range values {
		size += len(sh.quoted[i]) + len(v.Text) + 5
	}
	r.Value = s.slab.room(size)
	for i, v := range values {
		r.Value = v.AppendJSON(append(append(r.Value, "{,"[min(i, 1)]), sh.quoted[i]...))
	}
	r.Value = append(r.Value, '}')
	return nil
}

// abandon voids an unfinished snapshot, whose records cannot be deleted. In each
// partition, a marker supersedes the earlier records from its sequence on.
func (s *store) abandon(ctx context.Context, end delivery.Checkpoint) error {
	for _, id := range slices.Sorted(maps.Keys(s.counters.Unfinished)) {
		t := s.all[id]
		s.counters.Sequences[id] = s.counters.Unfinished[id]
		if s.format == formatEvents && s.counters.IsPart {
			continue // A resync has been requested.
		}
		if s.format == formatEvents {
			marker := schemadiff.Event(t.TableName, schemadiff.Resync("an unfinished snapshot is superseded", t.Definition, t.Definition))
			marker.Source = s.replication.Name
			marker.Layout = t.Layout
			if t.Partial {
				marker.Phase = event.Begins
			}
			marker.TransactionID = end.CompleteThrough + 1
			marker.CommitTime = end.CommitTime
			if err := s.writeEvent(ctx, t, marker); err != nil {
				return err
			}
			continue
		}
		topic, err := s.topicOf(ctx, t)
		if err != nil {
			return err
		}
		fields := []string{logformat.Sequence, logformat.OpType, logformat.Unavailable}
		marker := &shape{fields: fields, roles: fields, quoted: []string{`"sequence":`, `"optype":`, ""},
			values: []event.Value{event.Int(s.counters.Sequences[id] + 1), event.Text(superseded), {}}}
		for partition := range topic.Partitions {
			r := &kgo.Record{Topic: topic.Name, Partition: int32(partition)}
			if err := s.encode(ctx, t, topic, marker, event.Image{}, r); err != nil {
				return err
			}
			s.produce(ctx, r, nil)
		}
	}
	if s.counters.IsPart && !end.InParts {
		// The part's number goes to the next transaction.
		s.counters.Mapped = min(s.counters.Mapped, end.CompleteThrough)
	}
	s.counters.Unfinished = nil
	return nil
}

func (s *store) writeDDL(ctx context.Context, e *event.Event) error {
	c := e.Change
	s.counters.Changes++
	err := s.writeMetadata(ctx, s.ddlTopic, logformat.DDLRecord(s.replication.Name, s.counters.Changes, e))
	if err != nil || c.Type == event.PatchReplication {
		return err
	}
	t := s.tableOf(ctx, e)
	if s.format == formatEvents {
		// The topic stays through a rename, so that one reader has the whole history.
		err = s.writeEvent(ctx, t, e)
	} else {
		s.evolve(ctx, t, e)
	}
	if c.After != nil {
		t.Definition = c.After
	}
	if c.Type == event.RenameTable {
		if other := s.tables[*c.NewName]; other != nil && other != t {
			other.Superseded = true
			s.keep(ctx, other)
		}
		delete(s.tables, t.TableName)
		t.TableName, s.tables[*c.NewName] = *c.NewName, t
	}
	s.keep(ctx, t)
	if err == nil && c.Type != event.DropTable {
		_, err = s.topicOf(ctx, t)
	}
	return err
}

// evolve follows a change. Records never change, so only the policy that starts
// a new table has anything to do.
func (s *store) evolve(ctx context.Context, t *table, e *event.Event) {
	c := e.Change
	if old := s.topics[t.Base+t.Suffix]; old != nil && s.format == formatAvro && c.Type == event.RenameColumn {
		for _, prefix := range e.Layout.Prefixes() {
			old.Value.rename(prefix+c.Column, prefix+c.NewColumn)
		}
		old.Key.rename(c.Column, c.NewColumn)
		s.put(ctx, topicKey+old.Name, event.Marshal(old))
	}
	if c.Type == event.RenameTable {
		t.Base = s.topicName(*c.NewName)
		t.Suffix = ""
	}
	if e.Policy == string(evolve.NewTable) && slices.ContainsFunc(e.Plan, func(step event.Step) bool { return step.Action == event.DoBackUpTable }) {
		s.continueInNewTopic(t)
	}
}

func (s *store) writeTransaction(ctx context.Context, tx event.Transaction) error {
	s.counters.Mapped = tx.TransactionID
	if !logformat.HasCommitRecords(s.roles) {
		return nil
	}
	return s.writeMetadata(ctx, s.transactionTopic, logformat.CommitRecord(s.replication.Name, tx))
}

func (s *store) writeMetadata(ctx context.Context, template string, row event.Image) error {
	if template == "" {
		return nil
	}
	topic, err := s.topicNamed(ctx, strings.ReplaceAll(template, "<name>", s.replication.Name), "", 1)
	if err == nil {
		s.produce(ctx, &kgo.Record{Topic: topic.Name, Key: []byte(s.replication.Name), Value: row.AppendJSON(nil)}, nil)
	}
	return err
}
