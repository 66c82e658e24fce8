package delivery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/event"
)

// arrange turns what has reached one output into what it stores: each event
// once, in the source's order, whatever the pipeline has repeated or reordered.
// It leaves out what was made of the parcels whose indexes are unwanted.
func (o *Output) arrange(sent []Parcel, arrivals []Arrival, joined int64, unwanted map[int]bool) ([]*event.Event, error) {
	if len(unwanted) == 0 {
		if events, isUntouched := untouched(sent, arrivals, joined); isUntouched {
			return events, nil
		}
	}
	if !slices.IsSortedFunc(arrivals, inSourceOrder) {
		slices.SortStableFunc(arrivals, inSourceOrder)
	}
	events := make([]*event.Event, 0, len(arrivals))
	for index, parcel := range sent {
		count := 0
		for count < len(arrivals) && arrivals[count].index == index {
			count++
		}
		ofParcel := arrivals[:count]
		arrivals = arrivals[count:]
		if unwanted[index] {
			continue
		}
		ofParcel, err := o.withoutRepeats(ofParcel)
		if err != nil {
			return nil, err
		}
		origin := parcel.Event
		isAudience := joined >= origin.Audience
		if !isAudience && (origin.Snapshot || origin.Phase != "") {
			continue
		}
		isPartial := origin.Partial && isAudience
		for _, arrival := range ofParcel {
			events = append(events, withOrigin(withPartial(arrival.Event, isPartial), origin))
		}
		if count == 0 && (origin.Op == event.DDL || origin.Phase != "") {
			// The output may have the table, and must then know what it has missed.
			withheld := *origin
			withheld.Withheld = true
			withheld.Partial = isPartial
			events = append(events, &withheld)
		}
	}
	return events, nil
}

// untouched is a short way for the usual window: each event has arrived as it was sent, and is meant for this output.
func untouched(sent []Parcel, arrivals []Arrival, joined int64) (events []*event.Event, isUntouched bool) {
	if len(arrivals) != len(sent) {
		return nil, false
	}
	events = make([]*event.Event, len(sent))
	for i := range sent {
		e := sent[i].Event
		if arrivals[i].index != i || arrivals[i].Event != e || joined < e.Audience {
			return nil, false
		}
		events[i] = e
	}
	return events, true
}

// withPartial sets what a mapping loses, and what may hold for one output and not for another.
func withPartial(e *event.Event, isPartial bool) *event.Event {
	if e.Partial == isPartial {
		return e
	}
	changed := *e
	changed.Partial = isPartial
	return &changed
}

// withOrigin lets an output tell whose snapshot a table waits for, when a processor has renamed it.
func withOrigin(e, origin *event.Event) *event.Event {
	matters := e.IsPartial() || e.Phase == event.Ends || e.Op == event.DDL && e.Change.Type == event.RenameTable
	if !matters || e.TableName == origin.TableName {
		return e
	}
	changed := *e
	changed.Origin = origin
	return &changed
}

func inSourceOrder(a, b Arrival) int {
	if a.index != b.index {
		return cmp.Compare(a.index, b.index)
	}
	return slices.Compare(a.rank, b.rank)
}

// withoutRepeats takes what has arrived of one parcel. A retry writes the same
// events again, while a mapping may really have made several of one. So an event
// is kept as often as any single write has it, and from the latest write that
// does: only a retry's last attempt is sure to be whole.
func (o *Output) withoutRepeats(arrivals []Arrival) ([]Arrival, error) {
	inOneWrite := !slices.ContainsFunc(arrivals, func(a Arrival) bool { return a.write != arrivals[0].write })
	if inOneWrite || o.NeverRetried {
		return arrivals, nil
	}
	type copyOf struct {
		content string
		// nth tells equal events of one write apart.
		nth int
	}
	type inWrite struct {
		content string
		write   int
	}
	copies := make([]copyOf, len(arrivals))
	counted := map[inWrite]int{}
	latestWrite := map[copyOf]int{}
	for i, arrival := range arrivals {
		content := string(arrival.Event.AppendJSON(nil))
		counted[inWrite{content, arrival.write}]++
		copies[i] = copyOf{content, counted[inWrite{content, arrival.write}]}
		latestWrite[copies[i]] = max(latestWrite[copies[i]], arrival.write)
	}
	var kept []Arrival
	for i, arrival := range arrivals {
		if arrival.write == latestWrite[copies[i]] {
			kept = append(kept, arrival)
		}
	}
	return kept, checkUnambiguous(kept)
}

// checkUnambiguous refuses two versions of one change that came in separate writes.
// Nothing tells whether they are a retry or two events: a mapping may vary the key too.
func checkUnambiguous(arrivals []Arrival) error {
	type change struct {
		op    event.Op
		table event.TableName
	}
	writeOf := map[change]int{}
	for _, arrival := range arrivals {
		c := change{arrival.Event.Op, arrival.Event.TableName}
		write, seen := writeOf[c]
		if seen && write != arrival.write {
			return fault.PipelineShape.Of(fmt.Errorf("the %s reached an output in several forms and batches, which may be a retry or separate rows. "+
				"If an output has a mapping whose result varies, such as now(), move it into the pipeline's processors. "+
				"If a mapping makes several rows of one, do not split them", arrival.Event.Describe()))
		}
		writeOf[c] = arrival.write
	}
	return nil
}
