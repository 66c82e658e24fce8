package changelogkafka

import "github.com/twmb/franz-go/pkg/kgo"

const (
	slabRecords = 256
	slabBytes   = 64 << 10
)

// slab hands out records and their bytes from larger blocks, which saves three allocations for each row.
// Nothing is handed out twice, since the producer keeps a record until it is sent.
type slab struct {
	records []kgo.Record
	bytes   []byte
}

func (s *slab) record() *kgo.Record {
	if len(s.records) == 0 {
		s.records = make([]kgo.Record, slabRecords)
	}
	r := &s.records[0]
	s.records = s.records[1:]
	return r
}

// room returns an empty slice that takes size bytes. More may be appended, which moves it elsewhere.
func (s *slab) room(size int) []byte {
	if len(s.bytes) < size {
		s.bytes = make([]byte, max(size, slabBytes))
	}
	room := s.bytes[:0:size]
	s.bytes = s.bytes[size:]
	return room
}
