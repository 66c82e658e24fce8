package postgres

// The faults of earlier minor releases of PostgreSQL that varve works around.
// Each map holds, by major version, the first minor release without the fault.

// missesTablesPublishedBesideWriters reports whether a table that is published
// while a transaction is writing to it may never be streamed.
func (c catalog) missesTablesPublishedBesideWriters() bool {
	return c.MinorVersion() < map[int]int{14: 18, 15: 13, 16: 9, 17: 5}[c.Version()]
}

// forgetsDefaultsInOldRows reports whether a before-image has NULL for a column
// that was added, with a default, after its row was written.
func (c catalog) forgetsDefaultsInOldRows() bool {
	return c.MinorVersion() < map[int]int{15: 6, 16: 2}[c.Version()]
}
