package debezium

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/varve-cdc/varve/internal/event"
)

// Message is a decoded record. One that changes nothing, such as a tombstone,
// a heartbeat or transaction metadata, has no Event.
type Message struct {
	// Event is a row change or a TRUNCATE, or else stands for Schema's changes.
	Event  *event.Event
	Schema []SchemaChange

	position position
	// sent is when the connector processed it, in nanoseconds.
	sent int64
	// snapshot identifies the snapshot that a row is from.
	snapshot string
	// opens and closes say that it is marked as its table's first or last in that.
	opens, closes bool
	// shortHash lacks LogMiner's place in the transaction. A stored lane may hold it.
	hash, shortHash uint64
	postgres        bool
	// wholeBefore means that the connector sent an update's old row.
	wholeBefore bool
}

// Decoder decodes the records of one topic or file.
type Decoder struct {
	log      *service.Logger
	registry *sr.Client
	layouts  map[string]*layout
	avro     map[int]*avroSchema
	warned   map[string]bool
}

// layout is how to read the rows of one schema.
type layout struct {
	definition *event.Table
	names      []string
	readers    []reader
}

// NewDecoder returns a decoder. Avro needs the registry.
func NewDecoder(log *service.Logger, registry *sr.Client) *Decoder {
	return &Decoder{log: log, registry: registry, layouts: map[string]*layout{}, avro: map[int]*avroSchema{}, warned: map[string]bool{}}
}

func (d *Decoder) warn(text string) {
	if !d.warned[text] {
		d.warned[text] = true
		d.log.Warn(text)
	}
}

// DecodeLine decodes a record's value, or an object with its "key" and "value".
func (d *Decoder) DecodeLine(ctx context.Context, line string) (*Message, error) {
	if key, value := gjson.Get(line, "key"), gjson.Get(line, "value"); value.Exists() && gjson.Valid(line) {
		return d.Decode(ctx, []byte(key.String()), []byte(value.String()))
	}
	return d.Decode(ctx, nil, []byte(line))
}

// unwrap returns a record's payload and, if it has one, its schema's JSON.
func (d *Decoder) unwrap(ctx context.Context, raw []byte) (payload gjson.Result, schema string, err error) {
	switch {
	case len(raw) == 0 || string(raw) == "null":
		return payload, "", nil
	case raw[0] == 0:
		return d.unwrapAvro(ctx, raw)
	}
	payload, err = event.ParseObject(string(raw))
	if err != nil {
		return payload, "", err
	}
	if wrapped := payload.Get("payload"); wrapped.Exists() && payload.Get("schema").Exists() {
		return wrapped, payload.Get("schema").String(), nil
	}
	return payload, "", nil
}

// Decode decodes a record.
func (d *Decoder) Decode(ctx context.Context, key, value []byte) (*Message, error) {
	payload, schema, err := d.unwrap(ctx, value)
	if err != nil || !payload.IsObject() {
		return &Message{}, err
	}
	fields := payload.Map()
	source := fields["source"].Map()
	op := fields["op"].Str
	switch {
	case op == "m",
		op == "" && !fields["tableChanges"].Exists() && (fields["status"].Exists() && fields["id"].Exists() || len(fields) == 1 && fields["ts_ms"].Exists()):
		return &Message{}, nil
	case len(source) == 0 || op == "" && !fields["tableChanges"].Exists():
		return nil, errors.New(
			`it is not a Debezium change event: it lacks "op" or "source". Remove transforms such as ExtractNewRecordState from the connector`,
		)
	}
	m := &Message{sent: nanoseconds(fields), postgres: source["connector"].Str == "postgresql"}
	m.position, err = positionOf(source)
	if err != nil {
		return nil, err
	}
	e := &event.Event{TableName: event.TableName{Schema: cmp.Or(source["schema"].Str, source["db"].Str), Table: source["table"].Str}}
	e.TxID = m.position.transaction(source)
	if at := nanoseconds(source); at != 0 {
		e.CommitTime = event.FormatTime(time.Unix(0, at))
	}
	if source["connector"].Str == "db2" {
		d.warn("Debezium's Db2 connector reports when it polled a change, not when that was committed")
	}
	if source["file"].Exists() && e.TxID == "" && op != "r" && op != "" {
		d.warn("MySQL's changes have no GTID, so each counts as a transaction of its own. Set gtid_mode=ON")
	}
	hash := fnv.New64a()
	fmt.Fprint(
		hash,
		e.TableName,
		op,
		fields["before"].Raw,
		fields["after"].Raw,
		fields["ddl"].Raw,
		fields["tableChanges"].Raw,
		fields["transaction"].Get("total_order").Raw,
	)
	m.shortHash = hash.Sum64()
	if m.position.Tx != "" && m.position.Minor == padded("") {
		// LogMiner's changes share their transaction's position.
		fmt.Fprint(hash, source["scn"].Raw, source["rs_id"].Raw, source["ssn"].Raw)
	}
	m.Event, m.hash = e, hash.Sum64()
	switch op {
	case "":
		e.Op, m.Schema = event.DDL, parseSchemaChanges(fields)
		return m, nil
	case "t":
		e.Op = event.DDL
		e.Change = &event.Change{Type: event.TruncateTable}
		return m, nil
	case "r":
		marker := source["snapshot"].String()
		e.Op = event.Upsert
		if marker != "incremental" {
			m.opens, m.closes = strings.HasPrefix(marker, "first"), strings.HasPrefix(marker, "last")
			e.Op, e.Snapshot, e.TxID, m.snapshot = event.Insert, true, "", "at "+m.position.order()
		}
	default:
		e.Op = map[string]event.Op{"c": event.Insert, "u": event.Update, "d": event.Delete}[op]
		if e.Op == "" {
			return nil, fmt.Errorf("it has the unknown op %.10q", op)
		}
	}
	return m, d.readRow(ctx, m, key, schema, fields)
}

func nanoseconds(fields map[string]gjson.Result) int64 {
	return cmp.Or(fields["ts_ns"].Int(), fields["ts_us"].Int()*1e3, fields["ts_ms"].Int()*1e6)
}

func (d *Decoder) readRow(ctx context.Context, m *Message, key []byte, schema string, fields map[string]gjson.Result) error {
	e := m.Event
	if keyRow, _, err := d.unwrap(ctx, key); err != nil {
		return fmt.Errorf("its key: %w", err)
	} else if keyRow.IsObject() {
		for name := range keyRow.ForEach {
			if name.Str != "__dbz__physicalTableIdentifier" {
				e.Key = append(e.Key, name.Str)
			}
		}
	}
	l, err := d.layoutOf(schema, e, fields["source"])
	if err != nil {
		return err
	}
	e.Before, err = l.read(fields["before"])
	if err != nil {
		return err
	}
	e.After, err = l.read(fields["after"])
	if err != nil {
		return err
	}
	e.Definition = l.definition
	switch {
	case e.Table == "":
		return errors.New(`it lacks "source.table"`)
	case e.Op == event.Delete && !e.Before.Present():
		return errors.New(`a delete lacks "before"`)
	case e.Op == event.Delete:
		e.After = event.Image{}
	case !e.After.Present():
		return errors.New(`it lacks "after"`)
	case e.Op != event.Update:
		e.Before = event.Image{}
	case e.Before.Present():
		m.wholeBefore, e.After = true, e.After.FilledFrom(e.Before)
	default:
		e.Before = e.After.KeyOnly(e.Key)
	}
	return nil
}

func (d *Decoder) layoutOf(schema string, e *event.Event, source gjson.Result) (*layout, error) {
	if schema == "" {
		d.warn("These Debezium events have no schemas, so decimals and times are stored as they came, " +
			"in base64 and as counts. Set value.converter.schemas.enable=true for exact types")
		return &layout{}, nil
	}
	id := strings.Join(e.Key, "\x00") + schema
	if l := d.layouts[id]; l != nil {
		return l, nil
	}
	var envelope node
	if err := json.Unmarshal([]byte(schema), &envelope); err != nil || envelope.field("after") == nil {
		return nil, errors.New(`its schema has no struct "after"`)
	}
	l := &layout{definition: &event.Table{Key: e.Key}}
	if source.Get("schema").Str == "" {
		l.definition.DefaultSchema = e.Schema // MySQL's database
	}
	for _, field := range slices.DeleteFunc(envelope.field("after").Fields, func(f *node) bool { return f == nil }) {
		t, read, err := field.describe()
		if err != nil {
			return nil, fmt.Errorf("the column %s of %s: %w", field.Field, e.TableName, err)
		}
		if field.Optional && field.Default != nil {
			d.warn("Columns have defaults. Unless the converter has replace.null.with.default=false, a NULL in them arrives as the default")
		}
		if strings.HasSuffix(field.Name, "Duration") {
			d.warn("Intervals arrive as approximate counts. Set interval.handling.mode=string for exact ones")
		}
		l.definition.Columns = append(l.definition.Columns, event.Column{Name: field.Field, Type: t, NotNull: !field.Optional})
		l.readers = append(l.readers, read)
	}
	l.names, d.layouts[id] = l.definition.Names(), l
	return l, nil
}

func (l *layout) read(row gjson.Result) (image event.Image, err error) {
	if !row.IsObject() {
		return image, nil
	}
	if l.definition != nil {
		image = event.Image{Names: l.names, Values: make([]event.Value, len(l.names))}
	} else {
		image, err = event.ParseImage(row)
	}
	if err != nil {
		return image, fmt.Errorf("a row %w", err)
	}
	at := -1
	for name, v := range row.ForEach {
		at++
		if at >= len(image.Names) || image.Names[at] != name.Str {
			at = slices.Index(image.Names, name.Str)
			if at < 0 {
				return image, fmt.Errorf("the column %s is not in its schema", name.Str)
			}
		}
		switch {
		case len(v.Raw) > len(placeholder) && len(v.Raw) < 200 && placeholders[v.Raw]:
			image.Values[at] = event.Value{Form: event.Unavailable}
		case l.definition != nil && v.Type != gjson.Null:
			image.Values[at], err = l.readers[at](v)
			if err != nil {
				return image, fmt.Errorf("the column %s: %w", name.Str, err)
			}
			image.Values[at].Unchecked = true
		}
	}
	return image, nil
}
