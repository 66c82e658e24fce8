package lake

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/varve-cdc/varve/internal/event"
)

// A Cell is a value on its way to or from a file, in bytes that stay right when its column is widened. It is nil for NULL.
// Integers, floats, dates and times take eight bytes, and decimals sixteen. A list is its framed cells.
type Cell []byte

const (
	secondsPerDay      = 24 * 60 * 60
	microsecondsPerDay = secondsPerDay * 1_000_000
)

// AppendFramed appends a cell with its length before it.
func AppendFramed(to []byte, c Cell) []byte {
	if c == nil {
		return append(to, 0)
	}
	return append(binary.AppendUvarint(to, uint64(len(c))+1), c...)
}

// CutFramed undoes AppendFramed.
func CutFramed(from []byte) (c Cell, rest []byte) {
	size, read := binary.Uvarint(from)
	if size == 0 {
		return nil, from[read:]
	}
	end := read + int(size) - 1
	return from[read:end], from[end:]
}

func appendInt(to []byte, n int64) []byte { return binary.LittleEndian.AppendUint64(to, uint64(n)) }

// Int is what a cell of an integer, a date or a time holds, and zero for NULL.
func (c Cell) Int() int64 {
	if c == nil {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(c))
}

func appendFloat(to []byte, f float64) []byte { return appendInt(to, int64(math.Float64bits(f))) }

func (c Cell) float() float64 { return math.Float64frombits(uint64(c.Int())) }

func appendDecimal(to []byte, n decimal128.Num) []byte {
	return appendInt(appendInt(to, int64(n.LowBits())), n.HighBits())
}

func (c Cell) decimal() decimal128.Num { return decimal128.New(c[8:].Int(), uint64(c.Int())) }

// Encode makes a value's cell in scratch, which may be nil. It reports false if the Storage type cannot hold the value exactly.
func Encode(scratch []byte, t *event.Type, v event.Value) (_ Cell, fits bool) {
	if !v.Known() {
		return nil, true
	}
	to := scratch[:0]
	if to == nil {
		to = []byte{}
	}
	switch t.Kind {
	case event.KindBoolean:
		isTrue, err := strconv.ParseBool(v.Text)
		return appendBool(to, isTrue), err == nil
	case event.KindInt32, event.KindInt64:
		n, err := strconv.ParseInt(v.Text, 10, t.Kind.Bits())
		return appendInt(to, n), err == nil
	case event.KindFloat32, event.KindFloat64:
		f, err := strconv.ParseFloat(v.Text, t.Kind.Bits())
		return appendFloat(to, f), err == nil
	case event.KindDecimal:
		return encodeDecimal(to, t, v)
	case event.KindBinary:
		raw, err := base64.StdEncoding.AppendDecode(to, []byte(v.Text))
		return raw, err == nil
	case event.KindDate, event.KindTime, event.KindTimestamp, event.KindTimestampTZ:
		return encodeTime(to, t.Kind, v.Text)
	case event.KindUUID:
		id, err := uuid.Parse(v.Text)
		return append(to, id[:]...), err == nil
	case event.KindArray:
		return encodeList(to, t.Element, v)
	default:
		return append(to, v.Text...), utf8.ValidString(v.Text)
	}
}

func appendBool(to []byte, isTrue bool) []byte {
	if isTrue {
		return append(to, 1)
	}
	return append(to, 0)
}

func encodeDecimal(to []byte, t *event.Type, v event.Value) (Cell, bool) {
	whole, fraction, _ := strings.Cut(v.Text, ".")
	// A database's own text has just the type's digits after the point, and needs no arithmetic.
	if len(fraction) != t.Scale || v.Unchecked {
		exact, fits := t.Convert(v)
		if !fits {
			return nil, false
		}
		whole, fraction, _ = strings.Cut(exact.Text, ".")
	}
	digits := whole + fraction
	if small, err := strconv.ParseInt(digits, 10, 64); err == nil {
		n := decimal128.FromI64(small)
		return appendDecimal(to, n), n.FitsInPrecision(int32(t.Precision))
	}
	large, isNumber := new(big.Int).SetString(digits, 10)
	if !isNumber || len(strings.TrimLeft(digits, "-0")) > t.Precision {
		return nil, false
	}
	return appendDecimal(to, decimal128.FromBigInt(large)), true
}

func encodeTime(to []byte, kind event.Kind, text string) (Cell, bool) {
	at, err := time.Parse(kind.TimeLayout(), text)
	if err != nil || at.Nanosecond()%1000 != 0 {
		return nil, false
	}
	switch kind {
	case event.KindDate:
		return appendInt(to, at.Unix()/secondsPerDay), true
	case event.KindTime:
		return appendInt(to, at.Sub(at.Truncate(24*time.Hour)).Microseconds()), true
	default:
		return appendInt(to, at.UnixMicro()), true
	}
}

func encodeList(to []byte, element *event.Type, v event.Value) (Cell, bool) {
	list := gjson.Parse(v.Text)
	if v.Form != event.Nested || !list.IsArray() {
		return nil, false
	}
	for _, item := range list.Array() {
		c, fits := Encode(nil, element, event.ValueOf(item))
		if !fits || item.IsArray() {
			return nil, false
		}
		to = AppendFramed(to, c)
	}
	return to, true
}

// Decode undoes Encode.
func Decode(t *event.Type, c Cell) event.Value {
	if c == nil {
		return event.Value{}
	}
	switch t.Kind {
	case event.KindBoolean:
		return event.Boolean(c[0] == 1)
	case event.KindInt32, event.KindInt64:
		return event.Int(c.Int())
	case event.KindFloat32, event.KindFloat64:
		return event.FormatFloat(c.float(), t.Kind.Bits())
	case event.KindDecimal:
		return event.Text(formatDecimal(c.decimal(), t.Scale))
	case event.KindBinary:
		return event.Text(base64.StdEncoding.EncodeToString(c))
	case event.KindDate:
		return event.Text(time.Unix(c.Int()*secondsPerDay, 0).UTC().Format(time.DateOnly))
	case event.KindTime, event.KindTimestamp, event.KindTimestampTZ:
		return event.Text(time.UnixMicro(c.Int()).UTC().Format(t.Kind.TimeLayout()))
	case event.KindUUID:
		return event.Text(uuid.UUID(c).String())
	case event.KindArray:
		return decodeList(t.Element, c)
	default:
		return event.Text(string(c))
	}
}

func formatDecimal(n decimal128.Num, scale int) string {
	digits := n.Abs().BigInt().String()
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	if point := len(digits) - scale; scale > 0 {
		digits = digits[:point] + "." + digits[point:]
	}
	if n.Sign() < 0 {
		return "-" + digits
	}
	return digits
}

func decodeList(element *event.Type, rest []byte) event.Value {
	text := []byte{'['}
	for len(rest) > 0 {
		if len(text) > 1 {
			text = append(text, ',')
		}
		var item Cell
		item, rest = CutFramed(rest)
		text = Decode(element, item).AppendJSON(text)
	}
	return event.Value{Text: string(text) + "]", Form: event.Nested}
}
