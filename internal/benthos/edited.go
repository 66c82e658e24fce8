package benthos

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/varve-cdc/varve/internal/event"
)

// editedRow reads the document that a mapping left of a row event, without
// printing and parsing it. It knows the usual edits, plain values in the images,
// and returns nil for any other, which event.Parse then judges.
func editedRow(document any, origin *event.Event) *event.Event {
	fields, _ := document.(map[string]any)
	if fields["op"] != string(origin.Op) || fields["table"] != origin.Table || origin.Row.Present() || !origin.Op.IsRow() {
		return nil
	}
	e := &event.Event{
		Op: origin.Op, TableName: event.TableName{Table: origin.Table}, Definition: origin.Definition,
		Position: origin.Position, Transaction: origin.Transaction, Snapshot: origin.Snapshot,
	}
	actorFields := 0
	for name, value := range fields {
		known := false
		switch name {
		case "op", "table":
			known = true
		case "source":
			e.Source, known = origin.Source, value == origin.Source
		case "schema":
			e.Schema, known = origin.Schema, value == origin.Schema
		case "key":
			names, isList := value.([]any)
			e.Key, known = origin.Key, isList && slices.EqualFunc(names, origin.Key, func(a any, b string) bool { return a == b })
		case "deferrable_key":
			e.DeferrableKey, known = true, origin.DeferrableKey && value == true
		case "position":
			known = value == origin.Position
		case "txid":
			known = value == origin.TxID
		case "transaction_id":
			known = value == json.Number(strconv.FormatInt(origin.TransactionID, 10))
		case "commit_time":
			known = value == origin.CommitTime
		case event.Context, event.SourceUser, event.SourceApplication, event.SourceAddress:
			was := origin.Actor.Get(name)
			known = was.Form == event.String && value == was.Text
			actorFields++
		case "snapshot":
			known = value == origin.Snapshot
		case "before":
			e.Before, known = editedImage(value, origin.Before)
		case "after":
			e.After, known = editedImage(value, origin.After)
		}
		if !known {
			return nil
		}
	}
	if actorFields != origin.Actor.Count() {
		return nil
	}
	if e.Before.Present() != origin.Before.Present() || e.After.Present() != origin.After.Present() {
		return nil
	}
	hasSameKey := len(e.Key) == len(origin.Key) && e.DeferrableKey == origin.DeferrableKey
	hasSameHead := e.Source == origin.Source && e.Schema == origin.Schema && hasSameKey && origin.Extra == nil && origin.Operation == 0
	if hasSameHead && isSame(e.Before, origin.Before) && isSame(e.After, origin.After) {
		return origin // A mapping that is about other rows then takes no memory for this one.
	}
	return e
}

func isSame(a, b event.Image) bool {
	return event.SameNames(a.Names, b.Names) && slices.Equal(a.Values, b.Values)
}

// editedImage keeps the origin's order of columns, and adds new ones by name.
func editedImage(object any, origin event.Image) (event.Image, bool) {
	columns, isObject := object.(map[string]any)
	if !isObject || !origin.Present() {
		return event.Image{}, false
	}
	im := event.Image{Names: origin.Names, Values: make([]event.Value, 0, len(columns))}
	for i, name := range origin.Names {
		value, kept := columns[name]
		if !kept {
			im.Names = slices.Delete(slices.Clone(im.Names), len(im.Values), len(im.Values)+1)
			continue
		}
		v, plain := plainValue(value)
		if was := origin.Values[i]; v.Equal(was) {
			v.Text, v.Unchecked = was.Text, v.Known() && was.Unchecked
		}
		im.Values = append(im.Values, v)
		if !plain {
			return im, false
		}
	}
	if len(im.Values) == len(columns) {
		return im, true
	}
	im.Names = slices.Clip(im.Names)
	for name := range columns {
		if !slices.Contains(origin.Names, name) {
			im.Names = append(im.Names, name)
		}
	}
	added := im.Names[len(im.Values):]
	slices.Sort(added)
	for _, name := range added {
		v, plain := plainValue(columns[name])
		im.Values = append(im.Values, v)
		if !plain || name == "" || strings.Contains(name, "\x00") || !utf8.ValidString(name) {
			return im, false
		}
	}
	return im, true
}

func plainValue(value any) (v event.Value, plain bool) {
	switch value := value.(type) {
	case nil:
		return v, true
	case string:
		v, plain = event.Text(value), utf8.ValidString(value)
	case json.Number:
		v = event.Value{Text: string(value), Form: event.Number}
		plain = true
	case int64:
		v, plain = event.Int(value), true
	case bool:
		v, plain = event.Boolean(value), true
	}
	v.Unchecked = true
	return v, plain
}
