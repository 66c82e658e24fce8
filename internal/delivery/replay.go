package delivery

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
)

// A line of Checkpoint.Replay is an event's JSON. That of a partial table follows
// its audience and a space, as does the one that ends a snapshot for an audience.

func replayOf(parcels []Parcel) []string {
	var replay []string
	for _, parcel := range parcels {
		line := string(parcel.JSON())
		if e := parcel.Event; e.Partial || e.Audience != 0 {
			line = fmt.Sprint(e.Audience, " ", line)
		}
		replay = append(replay, line)
	}
	return replay
}

func parseReplay(replay []string) ([]Parcel, error) {
	parcels := make([]Parcel, len(replay))
	for i, line := range replay {
		body := strings.TrimLeft(line, "0123456789 ")
		e, err := event.Parse(body)
		if err != nil {
			return nil, fmt.Errorf("reading the stored position: %w", err)
		}
		if audience, err := strconv.ParseInt(strings.TrimSuffix(line, " "+body), 10, 64); err == nil {
			e.Audience = audience
			e.Partial = e.Phase != event.Ends
		}
		parcels[i] = Parcel{e, []byte(body)}
	}
	return parcels, nil
}
