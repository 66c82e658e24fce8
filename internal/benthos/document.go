package benthos

import (
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/varve-cdc/varve/internal/event"
)

// documents builds what Benthos would parse from a row event's JSON, in a fraction
// of the time. Its zero value is ready for use, by one goroutine.
type documents struct {
	// Neighbouring rows mostly share these, and each would take an allocation.
	op, source, schema, table, txid, commitTime boxedText
	transactionID                               int64
	transactionIDValue                          any
}

// boxedText remembers the last string that was put into an interface.
type boxedText struct{ last any }

func (b *boxedText) set(fields map[string]any, name, text string) {
	if text == "" {
		return
	}
	if last, _ := b.last.(string); last != text {
		b.last = text
	}
	fields[name] = b.last
}

// of returns nil for an event that is not a plain row, which is left to Benthos.
func (d *documents) of(e *event.Event) map[string]any {
	const usualFields = 12
	if !e.Op.IsRow() || e.Operation != 0 || e.Extra != nil || e.Row.Present() {
		return nil
	}
	fields := make(map[string]any, usualFields)
	if !setImage(fields, "before", e.Before) || !setImage(fields, "after", e.After) || !setActor(fields, e.Actor) {
		return nil
	}
	d.op.set(fields, "op", string(e.Op))
	d.source.set(fields, "source", e.Source)
	d.schema.set(fields, "schema", e.Schema)
	d.table.set(fields, "table", e.Table)
	d.txid.set(fields, "txid", e.TxID)
	d.commitTime.set(fields, "commit_time", e.CommitTime)
	if e.Position != "" {
		fields["position"] = e.Position
	}
	if e.TransactionID != 0 {
		fields["transaction_id"] = d.transactionIDOf(e)
	}
	if len(e.Key) > 0 {
		// A mapping may change it in place, so each document has its own.
		key := make([]any, len(e.Key))
		for i, name := range e.Key {
			key[i] = name
		}
		fields["key"] = key
	}
	if e.DeferrableKey {
		fields["deferrable_key"] = true
	}
	if e.Snapshot {
		fields["snapshot"] = true
	}
	return fields
}

func (d *documents) transactionIDOf(e *event.Event) any {
	if e.TransactionID != d.transactionID {
		d.transactionID = e.TransactionID
		d.transactionIDValue = json.Number(strconv.FormatInt(e.TransactionID, 10))
	}
	return d.transactionIDValue
}

func setImage(fields map[string]any, field string, im event.Image) (isPlain bool) {
	if !im.Present() {
		return true
	}
	columns := make(map[string]any, len(im.Names))
	for i, name := range im.Names {
		if !setValue(columns, name, im.Values[i]) {
			return false
		}
	}
	fields[field] = columns
	return true
}

func setActor(fields map[string]any, actor *event.Actor) (isPlain bool) {
	if actor == nil {
		return true
	}
	for i, v := range actor {
		if v.Known() && !setValue(fields, event.ActorFields[i], v) {
			return false
		}
	}
	return true
}

func setValue(object map[string]any, name string, v event.Value) (isPlain bool) {
	switch v.Form {
	case event.Null:
		object[name] = nil
	case event.Bool:
		object[name] = v.Text == "true"
	case event.Number:
		object[name] = json.Number(v.Text)
	case event.String:
		object[name] = v.Text
		return utf8.ValidString(v.Text) // Benthos would replace the other bytes, if it printed the document.
	default:
		return false
	}
	return true
}
