package logformat

import (
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// Beside the logs, a run has a record of each schema change, and one of each
// transaction's commit time. They are tables in SQL, and topics in Kafka.

// CommitTable holds the commit times in SQL.
const CommitTable = "change_log_txid_to_commit_timestamp"

// DescriptionTable names each type of schema change, in SQL and in Iceberg.
const DescriptionTable = "change_log_ddl_type_to_description"

// The fields of those records, beside TransactionID and CommitTimestamp.
const (
	RunID          = "job_run_id"
	DDLSequence    = "sequence_id"
	DDLType        = "ddl_type"
	DDLDescription = "description"
	DDLInfo        = "ddl_info"
	DDLObject      = "ddl_object"
	DDLTimestamp   = "ddl_timestamp"
)

// DDLRecord is the record of a run's schema change with the given number.
func DDLRecord(runID string, number int64, e *event.Event) event.Image {
	info := e.Change.SQL
	if info == "" {
		info = schemadiff.SQL(e.TableName, e.Change)
	}
	return event.Image{
		Names: []string{RunID, DDLSequence, DDLType, DDLDescription, DDLInfo, DDLObject, DDLTimestamp, TransactionID},
		Values: []event.Value{
			event.Text(runID),
			event.Int(number),
			event.Int(e.Change.Type.Number()),
			event.Text(string(e.Change.Type)),
			event.Text(info),
			event.TextOrNull(e.TableName.String()),
			Timestamp(e.CommitTime),
			CountOrNull(e.TransactionID),
		},
	}
}

var commitFields = []string{RunID, TransactionID, CommitTimestamp}

// CommitRecord is the record that gives a transaction its commit time.
func CommitRecord(runID string, tx event.Transaction) event.Image {
	return event.Image{Names: commitFields, Values: []event.Value{event.Text(runID), event.Int(tx.TransactionID), Timestamp(tx.CommitTime)}}
}

// HasCommitRecords reports whether logs with these roles come with CommitRecords.
func HasCommitRecords(roles []string) bool {
	return slices.Contains(roles, TransactionID) && slices.Contains(roles, CommitTimestamp)
}

// DescriptionRows are those of the DescriptionTable: each type's number and name.
func DescriptionRows() (rows [][]event.Value) {
	for _, kind := range event.DDLTypes {
		rows = append(rows, []event.Value{event.Int(kind.Number()), event.Text(string(kind))})
	}
	return rows
}
