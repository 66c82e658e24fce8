package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/gcerrors"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/varve-cdc/varve/internal/fault"
)

// explain says what a failure of the catalog or the store means. It leaves alone one that is explained.
func (l *Lake) explain(err error) error {
	if err == nil || fault.CodeOf(err) != "" || errors.Is(err, context.Canceled) {
		return err
	}
	err = l.withoutSecrets(err)
	for _, explain := range []func(error) error{l.explainStore, l.explainCatalog, explainFiles} {
		if explained := explain(err); explained != nil {
			return explained
		}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(net.Error)) {
		return fault.Transient(fmt.Errorf("the catalog or the store does not answer: %w", err))
	}
	return err
}

const keysAdvice = "Set s3.access-key-id and s3.secret-access-key in properties, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

func (l *Lake) explainStore(err error) error {
	status, code := 0, ""
	if response := new(smithyhttp.ResponseError); errors.As(err, &response) && response.Response != nil && response.Response.Response != nil {
		status = response.HTTPStatusCode()
	}
	if refusal := smithy.APIError(nil); errors.As(err, &refusal) {
		code = refusal.ErrorCode()
	}
	// The SDK has no types for the first two.
	switch text := err.Error(); {
	case strings.Contains(text, "get credentials"):
		return fault.Login.Of(fmt.Errorf("there are no credentials for the store: %w. %s", err, keysAdvice))
	case strings.Contains(text, "region must be set"), strings.Contains(text, "Invalid region"):
		return fault.Config.Of(fmt.Errorf("%w. Set s3.region in properties, or AWS_REGION", err))
	case code == "NoSuchBucket":
		return fault.Unwritable.Of(fmt.Errorf("the bucket of the warehouse %s does not exist: %w. Create it, or correct warehouse", l.Warehouse, err))
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.Login.Of(fmt.Errorf("the store refuses the credentials: %w. %s, to keys that may read, write and delete in the warehouse", err, keysAdvice))
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, code == "RequestTimeout":
		return fault.Transient(fmt.Errorf("the store has failed: %w", err))
	}
	return nil
}

// missingBucket is how SeaweedFS says so, as an error of the server's.
var missingBucket = regexp.MustCompile(`(?i)bucket \S* ?(not found|does not exist)`)

func (l *Lake) explainCatalog(err error) error {
	switch {
	case errors.Is(err, rest.ErrRESTError) && missingBucket.MatchString(err.Error()):
		return fault.Unwritable.Of(fmt.Errorf("the catalog lacks its bucket: %w. Create that, or correct warehouse and the property `prefix`", err))
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrOAuthError):
		return fault.Login.Of(fmt.Errorf("the catalog refuses the login: %w. Correct `credential` or `token` in properties", err))
	case errors.Is(err, rest.ErrForbidden):
		return fault.Right.Of(fmt.Errorf("the catalog refuses: %w. The login must be right, and may need to create, change, rename and drop tables in %s", err, l.Namespace))
	case errors.Is(err, table.ErrCommitFailed):
		return fault.Transient(fmt.Errorf("%w: %w", ErrConflict, err))
	case errors.Is(err, rest.ErrServerError), errors.Is(err, rest.ErrServiceUnavailable), errors.Is(err, rest.ErrCommitStateUnknown),
		errors.Is(err, rest.ErrAuthorizationExpired):
		return fault.Transient(fmt.Errorf("the catalog has failed: %w", err))
	}
	return nil
}

// ErrConflict means that a table was changed between its loading and a commit, which therefore failed.
var ErrConflict = errors.New("another program has changed the table")

func explainFiles(err error) error {
	refusal := new(sqlite.Error)
	switch {
	case errors.As(err, &refusal) && (refusal.Code()&0xff == sqlite3.SQLITE_BUSY || refusal.Code()&0xff == sqlite3.SQLITE_LOCKED):
		return fault.Transient(fmt.Errorf("another program has locked the catalog: %w", err))
	case errors.As(err, &refusal):
		return fault.Unwritable.Of(fmt.Errorf("cannot use the catalog's file: %w. It must be a SQLite file that can be written, or be missing", err))
	case errors.Is(err, syscall.ENOSPC):
		return fault.Unwritable.Of(fmt.Errorf("the warehouse's disk is full: %w. Make room and start again; nothing is lost", err))
	case errors.Is(err, fs.ErrNotExist), gcerrors.Code(err) == gcerrors.NotFound:
		return fault.DamagedState.Of(fmt.Errorf("a file of the warehouse is missing: %w. Put it back; Iceberg's paths are absolute, so a warehouse cannot be moved", err))
	case isAboutALocalPath(err):
		return fault.Unwritable.Of(fmt.Errorf("%w. The catalog and the warehouse need folders that can be written", err))
	}
	return nil
}

// isAboutALocalPath is false for an object of a store, whose failures the library gives as a path's too.
func isAboutALocalPath(err error) bool {
	failed := new(fs.PathError)
	if !errors.As(err, &failed) {
		return false
	}
	scheme, _, isURL := strings.Cut(failed.Path, "://")
	return !isURL || scheme == "file"
}

var secretProperty = regexp.MustCompile(`(?i)secret|token|credential|password|access-key|authorization`)

type reworded struct {
	error
	text string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.error }

// withoutSecrets is for servers that repeat in their errors what they were sent.
func (l *Lake) withoutSecrets(err error) error {
	text := err.Error()
	for name, value := range l.Properties {
		if !secretProperty.MatchString(name) {
			continue
		}
		// An OAuth credential is a name, a colon and the secret.
		if secret := value[strings.Index(value, ":")+1:]; secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	return reworded{err, text}
}
