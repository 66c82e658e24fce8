package history_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/history"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	now := time.Date(2026, 7, 1, 12, 0, 0, 0, berlin)
	for text, want := range map[string]string{
		"2026-01-05": "2026-01-04T23:00:00Z", "2026-01-05 10:00": "2026-01-05T09:00:00Z", "2026-01-05t10:00:00.5z": "2026-01-05T10:00:00.5Z",
		"2026-01-05 10:00:00+02": "2026-01-05T08:00:00Z", "2026-01-05 10:00 UTC": "2026-01-05T10:00:00Z", "-2h": "2026-07-01T08:00:00Z", "-1d": "2026-06-30T10:00:00Z",
	} {
		when, err := history.ParseWhen(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, when.Time.UTC().Format(time.RFC3339Nano), text)
	}
	for _, text := range []string{"01/05/2026", "2026-10-25 02:30", "2026-03-29 02:30", "2h", "-5"} {
		_, err := history.ParseWhen(text, now)
		require.ErrorContains(t, err, "ambiguous", text)
	}
}

func FuzzParseWhen(f *testing.F) {
	valid := []string{"7", "-2h", "-7d", "last", "2026-01-05 10:00", "2026-01-05T10:00:00.5+02:00"}
	for _, seed := range valid {
		f.Add(seed)
	}
	now := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		w, err := history.ParseWhen(text, now)
		if err != nil {
			require.NotContains(t, valid, text, "%v", err)
			return
		}
		if !w.Time.IsZero() && w.Time.UTC().Year() >= 0 && w.Time.UTC().Year() <= 9999 {
			again, err := history.ParseWhen(w.Time.UTC().Format(time.RFC3339Nano), now)
			require.NoError(t, err)
			require.True(t, w.Time.Equal(again.Time))
		}
	})
}
