package collapse_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/collapse"
)

// model is a table of (a, b, v) with the key (a, b), as a map that knows nothing of collapsing.
type model map[[2]string]string

var (
	columns = []string{"a", "b", "v"}
	key     = columns[:2]
)

func image(k [2]string, v string) event.Image {
	return event.Image{Names: columns, Values: []event.Value{event.Text(k[0]), event.Text(k[1]), event.Text(v)}}
}

func keyOf(im event.Image) [2]string { return [2]string{im.Values[0].Text, im.Values[1].Text} }

// mutate changes the model at random. Its keys would collide if they were joined naively.
func (m model) mutate(random *rand.Rand, changes int) (events []*event.Event) {
	pick := func() [2]string {
		parts := []string{"", "1", "1:1", "11 and longer than a slot"}
		return [2]string{parts[random.IntN(4)], parts[random.IntN(3)]}
	}
	for i := range changes {
		e := &event.Event{TableName: event.TableName{Table: "t"}, Key: key, Position: fmt.Sprintf("%04d", i)}
		k, v := pick(), strconv.Itoa(random.IntN(3))
		old, exists := m[k]
		if e.Op = event.Insert; exists {
			e.Op, e.Before = event.Update, image(k, old)
			delete(m, k)
			if next := pick(); random.IntN(3) == 0 && m[next] == "" {
				k = next
			}
		}
		if exists && random.IntN(3) == 0 {
			e.Op = event.Delete
		} else {
			e.After, m[k] = image(k, v), v
		}
		events = append(events, e)
	}
	return events
}

func (m model) apply(t *testing.T, events []*event.Event) {
	for _, e := range events {
		k := keyOf(e.Image())
		old, exists := m[k]
		require.Equal(t, exists, e.Before.Present(), "%s", e.AppendJSON(nil))
		require.Equal(t, e.Op, map[int]event.Op{1: event.Delete, 2: event.Insert, 4: event.Update, 5: event.Upsert}[e.Operation])
		if delete(m, k); exists {
			require.Equal(t, image(k, old), e.Before)
		}
		if e.Op != event.Delete {
			m[k] = e.After.Values[2].Text
		}
	}
}

func net(t testing.TB, events []*event.Event, options collapse.Options) (out []*event.Event) {
	results, err := collapse.Net(events, options)
	require.NoError(t, err)
	for _, r := range results {
		out = append(out, r.Event)
	}
	return out
}

func rows(events []*event.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprint(e.Op, e.Before.Values, e.After.Values))
	}
	slices.Sort(lines)
	return lines
}

func TestNetChangesTakeATableFromItsStartToItsEnd(t *testing.T) {
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 0))
		options := collapse.Options{Filter: collapse.Filters[seed%3], DropUnchanged: seed%2 == 0}
		end := model{}
		end.mutate(random, 10)
		start := maps.Clone(end)
		events := end.mutate(random, random.IntN(40))

		whole := net(t, events, options)
		start.apply(t, whole)
		require.Equal(t, end, start, "seed %d", seed)
		seen := map[[2]string]bool{}
		for i, e := range whole {
			require.False(t, seen[keyOf(e.Image())], "seed %d: a key has two results", seed)
			require.True(t, i == 0 || whole[i-1].Position <= e.Position, "seed %d: out of order", seed)
			require.False(t, options.DropUnchanged && e.Before.Present() && slices.Equal(e.Before.Values, e.After.Values))
			seen[keyOf(e.Image())] = true
		}
		cut := random.IntN(len(events) + 1)
		halves := append(net(t, events[:cut], options), net(t, events[cut:], options)...)
		require.Equal(t, rows(whole), rows(net(t, halves, options)), "seed %d", seed)
	}
}

func TestRowsThatShareADeferrableKeyForAMomentAreKeptApart(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var events []*event.Event
		held := map[string]int{}
		for from, to := range random.Perm(6) {
			v := strconv.Itoa(from)
			before, after := image([2]string{strconv.Itoa(from)}, v), image([2]string{strconv.Itoa(to)}, v)
			events = append(events, &event.Event{Op: event.Update, Key: key, DeferrableKey: true, Before: before, After: after})
			held[fmt.Sprint(before.Values)]++
			held[fmt.Sprint(after.Values)]--
		}
		require.Len(t, net(t, events, collapse.Options{}), 6, "seed %d", seed)
		cut := random.IntN(7)
		for _, e := range append(net(t, events[:cut], collapse.Options{}), net(t, events[cut:], collapse.Options{})...) {
			if e.Before.Present() {
				held[fmt.Sprint(e.Before.Values)]--
			}
			if e.After.Present() {
				held[fmt.Sprint(e.After.Values)]++
			}
		}
		for row, count := range held {
			require.Zero(t, count, "seed %d: %s", seed, row)
		}
	}
}

func parse(t *testing.T, lines ...string) (events []*event.Event) {
	for _, line := range lines {
		e, err := event.Parse(`{"table":"t","key":["id"],` + line + "}")
		require.NoError(t, err)
		events = append(events, e)
	}
	return events
}

// The masks are those that SQL Server's layout gives.
func TestMasksOfAnyWidth(t *testing.T) {
	for _, c := range []struct {
		width   int
		changed []int
		mask    string
	}{{3, []int{2, 3}, "0x06"}, {12, []int{2, 10}, "0x0202"}, {20, []int{3, 9, 20}, "0x080104"}, {130, []int{64, 65, 130}, "0x0200000000000000018000000000000000"}} {
		row := event.Image{}
		for i := range c.width {
			row.Names, row.Values = append(row.Names, fmt.Sprint("c", i)), append(row.Values, event.Int(0))
		}
		var events []*event.Event
		for _, column := range append(c.changed, c.changed[0]) {
			next := event.Image{Names: row.Names, Values: slices.Clone(row.Values)}
			next.Values[column-1] = event.Int(1 - row.Values[column-1].Int())
			events, row = append(events, &event.Event{Op: event.Update, Key: row.Names[:1], Before: row, After: next}), next
		}
		require.Equal(t, c.mask, net(t, events, collapse.Options{Filter: collapse.WithMask})[0].UpdateMask)
	}
	wide := parse(t, `"op":"insert","after":{"id":1,"b":0,"c":0,"d":0,"e":0,"f":0,"g":0,"h":0,"i":0}`)
	require.Equal(t, "0x01FF", net(t, wide, collapse.Options{Filter: collapse.WithMask})[0].UpdateMask)
}

func TestAnUnavailableValueIsTakenFromEarlierInTheWindow(t *testing.T) {
	got := net(t, parse(t, `"op":"insert","after":{"id":1,"doc":"big"}`,
		`"op":"update","before":{"id":1},"after":{"id":2},"unavailable":["doc"]`,
		`"op":"update","before":{"id":2},"after":{"id":2},"unavailable":["doc"]`,
		`"op":"update","before":{"id":3},"after":{"id":3},"unavailable":["doc"]`), collapse.Options{})
	require.JSONEq(t, `{"op":"insert","table":"t","key":["id"],"after":{"id":2,"doc":"big"},"operation":2,"update_mask":null}`, string(got[0].AppendJSON(nil)))
	require.Contains(t, string(got[1].AppendJSON(nil)), `"unavailable":["doc"]`)
}

func TestAHistoryThatCannotBeNamesItsTableAndKey(t *testing.T) {
	insert, remove := `"op":"insert","after":{"id":7,"v":"secret"}`, `"op":"delete","before":{"id":7,"v":"secret"}`
	for cause, lines := range map[string][]string{
		"t with the key (id=7) is inserted while it exists":     {insert, insert},
		"t with the key (id=7) is changed after it was deleted": {insert, remove, remove},
		"no value for its key column id":                        {`"op":"insert","after":{"v":"secret"}`},
	} {
		_, err := collapse.Net(parse(t, lines...), collapse.Options{})
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "secret")
	}
}

// BenchmarkNet collapses windows in which each key changes four times on average.
func BenchmarkNet(b *testing.B) {
	names := []string{"id", "customer", "amount", "status", "note", "created"}
	for _, size := range []int{20_000, 200_000} {
		random, current := rand.New(rand.NewPCG(1, 1)), make([]event.Image, size/4)
		events := make([]*event.Event, size)
		for i := range events {
			id := random.IntN(len(current))
			after := event.Image{Names: names, Values: []event.Value{event.Int(int64(id)), event.Int(7), event.Int(int64(i)), event.Text("new"), event.Text("note"), {}}}
			if events[i] = (&event.Event{Op: event.Insert, Key: names[:1], Before: current[id], After: after}); current[id].Present() {
				events[i].Op = event.Update
			}
			current[id] = after
		}
		b.Run(fmt.Sprint("window=", size), func(b *testing.B) {
			for b.Loop() {
				_, err := collapse.Net(events, collapse.Options{Filter: collapse.All})
				require.NoError(b, err)
			}
			b.ReportMetric(float64(size*b.N)/b.Elapsed().Seconds(), "changes/s")
		})
	}
}
