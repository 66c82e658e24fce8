package postgres

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// A server that skips a large transaction answers only after half of wal_sender_timeout.
func TestTheStreamOutwaitsABusyServer(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, time.Minute, 10 * time.Minute, 2 * time.Hour} {
		pace := pacingFor(timeout)
		require.Greater(t, pace.patience, timeout/2+pace.interval)
		require.Less(t, pace.interval, timeout/2)
	}
}

func TestWhatTheServerTakesForAStandby(t *testing.T) {
	c := &config{conn: &pgconn.Config{RuntimeParams: map[string]string{"application_name": "varve"}}}
	for names, want := range map[string]standbyRole{
		"":                      noStandby,
		"ANY 1 (a, varve_b)":    noStandby,
		`"a, *"`:                noStandby,
		"*":                     standbyByWildcard,
		`FIRST 2 (a,"*")`:       standbyByWildcard,
		`ANY 1 (*, a, "VARVE")`: standbyByName,
	} {
		require.Equal(t, want, c.standbyRole(names), names)
	}
}
