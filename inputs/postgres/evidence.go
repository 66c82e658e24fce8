package postgres

// The bits of pg_event_trigger_table_rewrite_reason that change values.
const (
	rewriteForDefault = 2
	rewriteForType    = 4
)

// conversions is what the trigger found of USING clauses in a query string.
type conversions struct {
	// Cast means that some USING only cast its column, and Using that some did more.
	Cast  bool `json:"cast"`
	Using bool `json:"using"`
	// ViaText names the columns whose cast went through text.
	ViaText []string `json:"via_text"`
}

// evidence is what is known of how a table came to its new description.
type evidence struct {
	// inferred means that no trigger saw it happen.
	inferred bool
	// rewrite holds the reasons that the table was rewritten for.
	rewrite int
	conversions
	// missing holds the columns' Missing by name, from before the rewrite cleared it.
	// Only the trigger of format 2 tells those, which missingKnown says.
	missing      map[string]string
	missingKnown bool
}

// gatherEvidence keeps what is said of a rewrite for the note that describes its result.
func (tr *tracker) gatherEvidence(n note) {
	if n.Rewritten == 0 {
		return
	}
	found := tr.conversionsOf(n)
	t := tr.byLeaf[n.Rewritten]
	if t == nil {
		return
	}
	if tr.tx.rewrites == nil {
		tr.tx.rewrites = map[oid]evidence{}
	}
	seen := tr.tx.rewrites[t.OID]
	seen.rewrite |= n.Reason
	seen.Using = seen.Using || found.Using
	seen.Cast = seen.Cast || found.Cast
	seen.ViaText = append(seen.ViaText, found.ViaText...)
	seen.missingKnown = n.Format >= 2
	if n.Missing != nil {
		seen.missing = n.Missing
	}
	tr.tx.rewrites[t.OID] = seen
}

// conversionsOf returns a note's conversions, which an earlier note may have given.
func (tr *tracker) conversionsOf(n note) conversions {
	if !n.Searched {
		tr.tx.lastSearched = n
	}
	if tr.tx.lastSearched.Query != n.Query {
		return conversions{Using: true}
	}
	return tr.tx.lastSearched.conversions
}

// spendEvidence forgets a table's rewrites once a note has accounted for them. A
// stale note describes nothing, so they then count at the transaction's end.
func (tr *tracker) spendEvidence(n note) {
	if !n.Stale || n.Table != nil || tr.tx.rewrites[n.Root].Using {
		delete(tr.tx.rewrites, n.Root)
	}
}

// recallEvidence goes over a note that an earlier session has acted on. That
// session may have ended between a rewrite and the note on its result.
func (tr *tracker) recallEvidence(n note) {
	if tr.tx.stored == wholeTransaction {
		return
	}
	tr.gatherEvidence(n)
	tr.spendEvidence(n)
}
