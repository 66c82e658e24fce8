package event

// RowSize is about the length of a row event's JSON, and takes a fraction of the time to find. It leaves escapes out.
func (e *Event) RowSize() int {
	const fieldNames, aroundName = 120, 4
	size := fieldNames + len(e.Op) + len(e.Source) + len(e.Schema) + len(e.Table) + len(e.Position) + len(e.TxID) + len(e.CommitTime)
	for _, name := range e.Key {
		size += len(name) + aroundName
	}
	if e.Actor != nil {
		size += Image{Names: ActorFields, Values: e.Actor[:]}.size()
	}
	for _, f := range e.Extra {
		size += len(f.Name) + len(f.JSON) + aroundName
	}
	return size + e.Before.size() + e.After.size() + e.Row.size()
}

func (im Image) size() (size int) {
	const aroundValue = 6
	for i, v := range im.Values {
		size += len(im.Names[i]) + len(v.Text) + aroundValue
	}
	return size
}
