package benthos

import (
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// halt ends the process. Benthos has no way for a component to fail a run: it
// retries for ever or exits 0. Stored state is safe at any instant, so nothing
// needs closing. The cause also goes to stderr, whatever the log's level.
func halt(log *service.Logger, err error) {
	log.Errorf("Stopping: %v", err)
	fmt.Fprintln(os.Stderr, "varve stopped:", err)
	os.Exit(1)
}
