package commands

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/varve-cdc/varve/internal/cli/earlystop"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/history/suggest"
)

// pickupTime is how long a running process may take to notice a request.
const pickupTime = 5 * time.Second

func resyncCommand() command {
	return command{
		name: "resync", args: "[TABLE]", usage: "Keep the history, record the break, and take a new snapshot",
		description: "The way out of a diverged table or, without TABLE, of a gap. A running pipeline takes the request up\n" +
			"within seconds. If none runs, this command runs it until the snapshot is stored.",
		examples: []string{"resync shop.yaml public.orders"},
		run:      resync,
	}
}

func resync(c *cli.Context, p *pipeline, args []string) error {
	ctx := c.Context
	server, isServer := p.origin.(delivery.Server)
	if args[0] != "" && !isServer {
		return errors.New("this input cannot take a snapshot of a table. Take one where its events come from")
	}
	replications, err := p.replications(ctx)
	if err != nil {
		return err
	}
	request := delivery.Request{ID: strings.ToLower(rand.Text())}
	for _, r := range replications[1:] {
		if err := p.file(ctx, r, request); err != nil {
			return err
		}
	}
	store, err := p.storeOf(replications[0])
	if err != nil {
		return err
	}
	defer store.Close(ctx, false)
	stored, err := store.Peek(ctx)
	if err != nil {
		return err
	}
	if args[0] != "" {
		request.Table, err = followedTable(server, stored, args[0])
		if err != nil {
			return err
		}
	}
	if err := store.Request(ctx, request); err != nil {
		return err
	}
	running, known := false, false
	if isServer {
		running, err = server.Running(ctx)
		known = err == nil
		if !known && !errors.Is(err, delivery.ErrCannotTell) {
			return err
		}
	}
	if running || !known {
		if taken, err := awaitPickup(ctx, store, request); err != nil || taken || running {
			fmt.Fprintln(c.App.Writer, "The running pipeline has the request. `varve status` shows its progress.")
			return err
		}
	}
	if err := p.runToItsEnd(c); err != nil {
		return err
	}
	return p.checkCured(ctx, request)
}

var errResyncStopped = errors.New("the resync was stopped. Its request is stored, and the next run of the pipeline goes on with it")

// runToItsEnd runs the pipeline until it has caught up, or a signal stops it.
func (p *pipeline) runToItsEnd(c *cli.Context) error {
	// Benthos must hear a signal itself. With the command's context, which that cancels, it would not stop in order.
	signals := earlystop.New()
	signals.Hold()
	if c.Err() != nil {
		return errResyncStopped
	}
	run := []string{"varve", "run", "--set", p.input.Path + "." + p.input.Name + ".stop_at_end=true", "--set", "http.enabled=false"}
	for _, pattern := range c.StringSlice(flagResources) {
		run = append(run, "--"+flagResources, pattern)
	}
	options := append(slices.Concat(CLIOptions, signals.Options()), service.CLIOptSetArgs(append(run, p.path)...))
	code, err := service.RunCLIToCode(signals, options...)
	switch {
	case err != nil:
		return err
	case code != 0:
		return fmt.Errorf("the pipeline ended with status %d", code)
	case c.Err() != nil:
		return errResyncStopped
	}
	return nil
}

// checkCured fails if a table was set aside again.
func (p *pipeline) checkCured(ctx context.Context, request delivery.Request) error {
	for _, t := range p.targets() {
		aside, err := p.setAsideIn(ctx, t)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(aside, func(a delivery.Aside) bool { return request.Covers(a.TableName) }); at >= 0 {
			return fault.SetAside.Of(errors.New("the resync has not cured it: " + aside[at].Summary()))
		}
	}
	return nil
}

// CLIOptions are the binary's, for a command that runs the pipeline.
var CLIOptions []service.CLIOptFunc

func (p *pipeline) file(ctx context.Context, r delivery.Replication, request delivery.Request) error {
	store, err := p.storeOf(r)
	if err != nil {
		return err
	}
	return errors.Join(store.Request(ctx, request), store.Close(ctx, false))
}

// storeOf returns a store that the pipeline reads its position from.
func (p *pipeline) storeOf(r delivery.Replication) (delivery.Store, error) {
	if len(p.targets()) > 0 {
		return p.targets()[0].Store(r), nil
	}
	if server, ok := p.origin.(delivery.Server); ok && server.OwnStore() != nil {
		return server.OwnStore(), nil
	}
	return nil, errors.New("the pipeline keeps no position that this command can reach")
}

func followedTable(server delivery.Server, stored delivery.Stored, text string) (string, error) {
	tables, err := server.Tables(stored)
	if err != nil {
		return "", err
	}
	names := make([]event.TableName, len(tables))
	for i, t := range tables {
		names[i] = t.TableName
	}
	at, err := suggest.Table(text, names)
	if err != nil {
		return "", err
	}
	return names[at].String(), nil
}

func awaitPickup(ctx context.Context, store delivery.Store, request delivery.Request) (bool, error) {
	for deadline := time.Now().Add(pickupTime); time.Now().Before(deadline); {
		waiting, err := store.Requests(ctx)
		if err != nil || !slices.Contains(waiting, request) {
			return err == nil, err
		}
		if err := fault.Sleep(ctx, 100*time.Millisecond); err != nil {
			return false, err
		}
	}
	return false, nil
}
