package lake

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// defaults are the properties of a new table. Users may change them afterwards.
var defaults = iceberg.Properties{
	table.PropertyFormatVersion:               "2",
	table.ParquetCompressionKey:               "zstd",
	table.ParquetPageVersionKey:               "1", // Not every engine reads the second.
	table.ParquetRowGroupLimitKey:             "131072",
	table.ParquetPageSizeBytesKey:             "262144", // Each column holds a page and a dictionary in memory.
	table.ParquetDictSizeBytesKey:             "524288",
	table.ParquetRowGroupSizeBytesKey:         "16777216",
	table.ManifestMergeEnabledKey:             "true",
	table.ManifestMinMergeCountKey:            "20",
	table.MetadataDeleteAfterCommitEnabledKey: "true",
	table.MetadataPreviousVersionsMaxKey:      "10",
	table.MinSnapshotsToKeepKey:               "30",
	table.MaxSnapshotAgeMsKey:                 "1",
}

// expiresAtOnce is how many snapshots are left to gather, since finding their files reads all manifests.
const expiresAtOnce = 20

func withDefaults(properties map[string]string) iceberg.Properties {
	all := maps.Clone(defaults)
	maps.Copy(all, properties)
	return all
}

// Table is a table as it was when it was loaded.
type Table struct {
	Name  string
	lake  *Lake
	table *table.Table
}

func (l *Lake) tableOf(name string, loaded *table.Table) *Table {
	return l.tableWith(name, loaded, loaded.Metadata(), committer{CatalogIO: l.catalog})
}

func (l *Lake) tableWith(name string, loaded *table.Table, metadata table.Metadata, c committer) *Table {
	files := func(ctx context.Context) (icebergio.IO, error) {
		ctx = l.withStore(ctx)
		store, err := loaded.FS(ctx)
		return withLeanUploads(ctx, store), err
	}
	return &Table{Name: name, lake: l, table: table.New(loaded.Identifier(), metadata, loaded.MetadataLocation(), files, c)}
}

// committer adds a change of schema to a commit. The library's own cannot be told the IDs, which files that are written already hold.
type committer struct {
	table.CatalogIO
	requirements []table.Requirement
	updates      []table.Update
}

func (c committer) CommitTable(ctx context.Context, name table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return c.CatalogIO.CommitTable(ctx, name, slices.Concat(c.requirements, requirements), slices.Concat(c.updates, updates))
}

// UUID tells the table from any other that has had its name.
func (t *Table) UUID() string { return t.table.Metadata().TableUUID().String() }

// Properties must not be changed.
func (t *Table) Properties() map[string]string { return t.table.Properties() }

// Columns lists the table's columns.
func (t *Table) Columns() []Column { return columnsOf(t.table.Schema()) }

// WithColumns returns the table as its next Commit is to leave it. Columns without an ID are new.
func (t *Table) WithColumns(columns []Column) (*Table, error) {
	was := t.table.Metadata()
	schema := schemaOf(columns, was.LastColumnID())
	if schema.Equals(was.CurrentSchema()) {
		return t, nil
	}
	for _, earlier := range was.Schemas() {
		schema.ID = max(schema.ID, earlier.ID+1)
	}
	const lastAdded = -1
	c := committer{
		CatalogIO:    t.lake.catalog,
		requirements: []table.Requirement{table.AssertCurrentSchemaID(was.CurrentSchema().ID), table.AssertLastAssignedFieldID(was.LastColumnID())},
		updates:      []table.Update{table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(lastAdded)},
	}
	builder, err := table.MetadataBuilderFromBase(was, "")
	if err != nil {
		return nil, err
	}
	for _, update := range c.updates {
		if err := update.Apply(builder); err != nil {
			return nil, err
		}
	}
	metadata, err := builder.Build()
	if err != nil {
		return nil, err
	}
	return t.lake.tableWith(t.Name, t.table, metadata, c), nil
}

// File describes a data file as a manifest does, in Avro.
type File []byte

func (t *Table) encode(file iceberg.DataFile) (File, error) {
	return codec.EncodeDataFile(file, t.table.Spec(), t.table.Schema(), t.table.Metadata().Version())
}

func (t *Table) decode(files []File) (decoded []iceberg.DataFile, err error) {
	for _, file := range files {
		one, err := codec.DecodeDataFile(file, t.table.Spec(), t.table.Schema(), t.table.Metadata().Version())
		if err != nil {
			return nil, err
		}
		decoded = append(decoded, one)
	}
	return decoded, nil
}

// CheckFiles fails if one of the files is gone.
func (t *Table) CheckFiles(ctx context.Context, files []File) (err error) {
	defer func() { err = t.lake.explain(err) }()
	decoded, err := t.decode(files)
	if err != nil {
		return err
	}
	store, err := t.table.FS(ctx)
	if err != nil {
		return err
	}
	for _, file := range decoded {
		opened, err := store.Open(file.FilePath())
		if err != nil {
			return err
		}
		_ = opened.Close() // Nothing was read.
	}
	return nil
}

// Bound picks rows by a column of integers.
type Bound struct {
	Column string `json:"column"`
	Last   int64  `json:"last"`
}

// Change is what one commit does, in the order of its fields.
type Change struct {
	// Empties removes all rows, and KeepThrough those above the bound.
	Empties     bool
	KeepThrough *Bound
	Add         []File
	Set         map[string]string
	Unset       []string
}

// Commit fails with ErrConflict if the table's rows have changed since it was loaded. After any other error, it may have been made.
func (t *Table) Commit(ctx context.Context, c Change) error {
	ctx = t.lake.withStore(ctx)
	tx := t.table.NewTransaction()
	// Without this, the library may repeat a commit on top of another writer's.
	if err := tx.AssertRefSnapshotID(table.MainBranch); err != nil {
		return err
	}
	if err := t.changeRows(ctx, tx, c); err != nil {
		return t.lake.explain(err)
	}
	if err := tx.SetProperties(c.Set); err != nil {
		return err
	}
	if err := tx.RemoveProperties(c.Unset); err != nil {
		return err
	}
	if t.isDueToExpire() {
		if err := tx.ExpireSnapshots(); err != nil {
			return err
		}
	}
	committed, err := tx.Commit(ctx)
	if committed != nil {
		return nil // At most, expired files were left behind.
	}
	return t.lake.explain(err)
}

func (t *Table) changeRows(ctx context.Context, tx *table.Transaction, c Change) error {
	added, err := t.decode(c.Add)
	if err != nil {
		return err
	}
	if c.Empties {
		tasks, err := t.table.Scan().PlanFiles(ctx)
		if err != nil {
			return err
		}
		var present []iceberg.DataFile
		for _, task := range tasks {
			if task.Start == 0 {
				present = append(present, task.File)
			}
		}
		return tx.ReplaceDataFilesWithDataFiles(ctx, present, added, nil, table.WithoutAutoNameMapping())
	}
	if c.KeepThrough != nil && t.table.CurrentSnapshot() != nil {
		if err := tx.Delete(ctx, iceberg.GreaterThan(iceberg.Reference(c.KeepThrough.Column), c.KeepThrough.Last), nil); err != nil {
			return err
		}
	}
	return tx.AddDataFiles(ctx, added, nil, table.WithoutAutoNameMapping(), table.WithoutDuplicateCheck())
}

func (t *Table) isDueToExpire() bool {
	properties := t.table.Properties()
	kept := properties.GetInt(table.MinSnapshotsToKeepKey, 1)
	return properties.GetBool(table.GCEnabledKey, true) && len(t.table.Metadata().Snapshots()) >= kept+expiresAtOnce
}
