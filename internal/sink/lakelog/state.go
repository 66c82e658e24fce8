package lakelog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// state is what the state table holds, in its one row. Its JSON is a stored format.
type state struct {
	Replication string `json:"replication"`
	// Serial counts the commits, and Token tells this one from any other.
	Serial int64  `json:"serial"`
	Token  string `json:"token"`
	// Records are those of the log's writer.
	Records target.Exported `json:"records"`
	// Tables are as they will be after the Steps. LastID is the last that one was given.
	Tables []shape `json:"tables"`
	LastID int     `json:"last_id"`
	Steps  []*step `json:"steps"`
}

// step is what one commit does to one table. Its JSON is a stored format.
type step struct {
	ID int `json:"id"`
	// From is its name before, and UUID which table has that. To is its name after, and empty if it is dropped.
	From string `json:"from"`
	UUID string `json:"uuid"`
	To   string `json:"to,omitempty"`

	Columns     []column    `json:"columns,omitempty"`
	KeepThrough *lake.Bound `json:"keep_through,omitempty"`
	Files       []lake.File `json:"files,omitempty"`
}

var (
	textType     = lake.Storage(target.TextType)
	stateColumns = []lake.Column{{Name: "state", Type: textType}}
)

func (h home) stateName() string {
	return logformat.PlainName(target.StateTable + "_" + h.replication)
}

func (h home) ensureState(ctx context.Context) (*lake.Table, error) {
	return h.ensureShared(ctx, h.stateName(), stateColumns)
}

func (h home) readState(ctx context.Context, t *lake.Table) (*state, error) {
	format, _ := strconv.Atoi(t.Properties()[propertyFormat])
	if err := fault.CheckFormat(h.lake.Qualify(t.Name), format, formatVersion); err != nil {
		return nil, err
	}
	rows, err := t.ReadAll(ctx)
	stored := &state{}
	switch {
	case err != nil:
		return nil, err
	case len(rows) == 1 && len(rows[0]) == 1:
		err = json.Unmarshal([]byte(rows[0][0].Text), stored)
	case len(rows) > 0:
		err = errors.New("it must have one row of one column")
	}
	if err == nil && stored.Token != t.Properties()[propertyToken] {
		err = errors.New("it was edited or rolled back")
	}
	if err != nil {
		return nil, fault.DamagedState.Of(fmt.Errorf("varve's state in %s is damaged: %w. Roll it back to the last snapshot that varve made", h.lake.Qualify(t.Name), err))
	}
	if stored.Serial > 0 && stored.Replication != h.replication {
		return nil, fault.NameInUse.Of(fmt.Errorf("%s belongs to the replication %q, whose name is spelled alike here. Choose another name or namespace",
			h.lake.Qualify(t.Name), stored.Replication))
	}
	return stored, nil
}

// errOvertaken means that the state table does not hold the commit that the next was to follow.
var errOvertaken = errors.New("overtaken")

// decide stores the next state, unless an earlier attempt has.
func (h home) decide(ctx context.Context, follows string, next *state, served []string) error {
	t, err := h.ensureState(ctx)
	if err != nil {
		return err
	}
	switch token := t.Properties()[propertyToken]; {
	case token == next.Token:
		return nil
	case token != follows && serialOf(t) < next.Serial:
		return outdated(fmt.Errorf("%s has lost commits that it had stored", h.lake.Qualify(t.Name)))
	case token != follows:
		return errOvertaken
	}
	return t.Replace(ctx, [][]event.Value{{event.Text(event.Marshal(next))}}, lake.Change{
		Set:   map[string]string{propertyToken: next.Token, propertySerial: strconv.FormatInt(next.Serial, 10)},
		Unset: served,
	})
}
