package lake

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/io/gocloud/s3"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/utils"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/logging"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/logformat"
)

const (
	// catalogName is what other programs must call a SQLite catalog, to see its tables.
	catalogName = "varve"
	// answerTime is how long a server may be silent before it counts as down.
	answerTime = 30 * time.Second
)

// ErrNoCatalog is for a reader of a SQLite catalog that does not exist.
var ErrNoCatalog = errors.New("the catalog's file does not exist")

// ErrCannotRename means that the catalog does not rename tables.
var ErrCannotRename = errors.New("the catalog cannot rename a table")

// ErrTaken means that another table has the name that one was to get.
var ErrTaken = errors.New("a table of that name exists")

// Lake is an open namespace. Its errors are marked where they are transient, and show no credential.
type Lake struct {
	Address
	catalog catalog.Catalog
	// aws is shared by all requests to the store, which would otherwise each find their credentials and connect anew.
	aws     aws.Config
	closers []io.Closer
}

// Open connects. For reading, it creates nothing.
func Open(ctx context.Context, a Address, write bool) (*Lake, error) {
	l := &Lake{Address: a}
	err := l.call(ctx, func(ctx context.Context) error {
		if err := l.prepareStore(ctx); err != nil {
			return err
		}
		if a.IsREST() {
			return l.openREST(ctx)
		}
		return l.openFile(write)
	})
	if err == nil && write {
		err = l.call(ctx, l.ensureNamespace)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Lake) prepareStore(ctx context.Context) error {
	config, err := s3.ParseAWSConfig(ctx, l.Properties)
	if err != nil {
		return fault.Config.Of(err)
	}
	client, isBuilt := config.HTTPClient.(*awshttp.BuildableClient)
	if !isBuilt {
		client = awshttp.NewBuildableClient()
	}
	config.HTTPClient = client.WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = answerTime }).Freeze()
	config.Logger = logging.Nop{}
	l.aws = *config
	return nil
}

func (l *Lake) properties() iceberg.Properties {
	properties := iceberg.Properties{}
	maps.Copy(properties, l.Properties)
	if l.Warehouse != "" {
		properties["warehouse"] = l.Warehouse
	}
	return properties
}

func (l *Lake) openFile(write bool) error {
	if _, err := os.Stat(l.file); !write && errors.Is(err, os.ErrNotExist) {
		return ErrNoCatalog
	}
	if err := os.MkdirAll(filepath.Dir(l.file), 0o750); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", sqldb.SQLiteURL(l.file, "_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=synchronous(full)"))
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1) // Several would wait for each other's locks by sleeping.
	l.closers = append(l.closers, db)
	l.catalog, err = sqlcatalog.NewCatalog(catalogName, db, sqlcatalog.SQLite, l.properties())
	return err
}

func (l *Lake) ensureNamespace(ctx context.Context) error {
	namespace := table.Identifier{l.Namespace}
	// Creating it needs a right that using it does not.
	_, err := l.catalog.LoadNamespaceProperties(ctx, namespace)
	if !errors.Is(err, catalog.ErrNoSuchNamespace) {
		return err
	}
	err = l.catalog.CreateNamespace(ctx, namespace, nil)
	if errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
		return nil
	}
	return err
}

// Close lets go of the catalog.
func (l *Lake) Close() {
	for _, closer := range l.closers {
		_ = closer.Close() // Nothing is left to write.
	}
}

func (l *Lake) withStore(ctx context.Context) context.Context {
	return utils.WithAwsConfig(ctx, &l.aws)
}

// call makes a short request.
func (l *Lake) call(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(l.withStore(ctx), answerTime)
	defer cancel()
	return l.explain(request(ctx))
}

func (l *Lake) identify(name string) table.Identifier { return table.Identifier{l.Namespace, name} }

func isAbsence(err error) bool {
	return errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace)
}

// Names tells which tables the namespace has.
func (l *Lake) Names(ctx context.Context) (map[string]bool, error) {
	names := map[string]bool{}
	return names, l.call(ctx, func(ctx context.Context) error {
		for identifier, err := range l.catalog.ListTables(ctx, table.Identifier{l.Namespace}) {
			if isAbsence(err) {
				break
			}
			if err != nil {
				return err
			}
			names[catalog.TableNameFromIdent(identifier)] = true
		}
		return nil
	})
}

// Load returns nil if there is no such table.
func (l *Lake) Load(ctx context.Context, name string) (found *Table, err error) {
	err = l.call(ctx, func(ctx context.Context) error {
		loaded, err := l.catalog.LoadTable(ctx, l.identify(name))
		if err == nil {
			found = l.tableOf(name, loaded)
		}
		if isAbsence(err) {
			return nil
		}
		return err
	})
	return found, err
}

// Ensure returns the table that has a name, whoever made it. If there is none, it makes one.
func (l *Lake) Ensure(ctx context.Context, name string, columns []Column, properties map[string]string) (*Table, error) {
	found, err := l.Load(ctx, name)
	if found != nil || err != nil {
		return found, err
	}
	schema := schemaOf(columns, 0)
	options := []catalog.CreateTableOpt{catalog.WithProperties(withDefaults(properties)), catalog.WithPartitionSpec(partitioningOf(schema))}
	if !l.IsREST() {
		// A folder stays with its table through a rename, and the next of that name must not share it.
		plain := logformat.PlainName(name)
		folder := plain[:min(len(plain), 100)] + "-" + strings.ToLower(rand.Text()[:8])
		options = append(options, catalog.WithLocation(strings.TrimSuffix(l.Warehouse, "/")+"/"+l.Namespace+"/"+folder))
	}
	err = l.call(ctx, func(ctx context.Context) error {
		created, err := l.catalog.CreateTable(ctx, l.identify(name), schema, options...)
		if errors.Is(err, catalog.ErrTableAlreadyExists) {
			return fault.Transient(err)
		}
		if err == nil {
			found = l.tableOf(name, created)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot create %s: %w", l.Qualify(name), err)
	}
	return found, l.refuseElsewhere(ctx, found)
}

// refuseElsewhere takes a new table back if the catalog has passed over the warehouse, as one does that serves several by prefix.
func (l *Lake) refuseElsewhere(ctx context.Context, created *Table) error {
	bucketOf := func(location string) string { return strings.SplitN(location+"///", "/", 4)[2] }
	wanted, found := bucketOf(l.Warehouse), bucketOf(created.table.Location())
	if !l.isOnS3() || wanted == found {
		return nil
	}
	refusal := fmt.Errorf("the catalog puts tables into the bucket %s, and not into %s. Create that bucket, and select it with the property `prefix` if the catalog needs one", found, wanted)
	return errors.Join(fault.Config.Of(refusal), l.Drop(ctx, created.Name))
}

// Rename may fail with ErrCannotRename or ErrTaken.
func (l *Lake) Rename(ctx context.Context, from, to string) error {
	return l.call(ctx, func(ctx context.Context) error {
		_, err := l.catalog.RenameTable(ctx, l.identify(from), l.identify(to))
		// A catalog without that route answers 404, which reads as if the table were missing.
		lacksRoute := l.IsREST() && isAbsence(err)
		switch {
		case lacksRoute, errors.Is(err, rest.ErrEndpointNotSupported), errors.Is(err, iceberg.ErrNotImplemented):
			return ErrCannotRename
		case errors.Is(err, catalog.ErrTableAlreadyExists):
			return fault.Transient(ErrTaken)
		case isAbsence(err):
			return fault.Transient(err)
		}
		return err
	})
}

// Drop drops a table if it exists, with its files if the catalog allows that.
func (l *Lake) Drop(ctx context.Context, name string) error {
	return l.call(ctx, func(ctx context.Context) error {
		err := rest.ErrForbidden
		if purger, canPurge := l.catalog.(catalog.PurgeableTable); canPurge {
			err = purger.PurgeTable(ctx, l.identify(name))
		}
		if errors.Is(err, rest.ErrForbidden) || errors.Is(err, rest.ErrBadRequest) {
			err = l.catalog.DropTable(ctx, l.identify(name))
		}
		if isAbsence(err) {
			return nil
		}
		return err
	})
}
