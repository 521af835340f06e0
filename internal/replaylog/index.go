package replaylog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/eddy/eddy/kafka"
)

// An Index holds the latest entry for each position, in a few dozen bytes each.
// The zero value is empty. It is not safe for concurrent use.
type Index struct {
	marks   map[int32]map[int64]mark
	notes   []Note
	noteIDs map[Note]uint32
	// unreadable holds the entries that could not be decoded, by key.
	unreadable map[string]error
}

type mark struct{ checksum, note uint32 }

// Apply takes the log's next record. One whose key is no position is ignored.
func (x *Index) Apply(r kafka.Record) {
	partition, offset, ok := decodeKey(r.Key)
	if !ok {
		return
	}
	if x.marks == nil {
		x.marks, x.noteIDs, x.unreadable = map[int32]map[int64]mark{}, map[Note]uint32{}, map[string]error{}
	}
	delete(x.marks[partition], offset)
	delete(x.unreadable, string(r.Key))
	if r.Value == nil {
		return
	}
	e, err := decodeValue(r.Value)
	if err != nil {
		x.unreadable[string(r.Key)] = fmt.Errorf("the entry %s, with key %d@%d, cannot be read: %w", r, partition, offset, err)
		return
	}
	id, known := x.noteIDs[e.Note]
	if !known {
		id = uint32(len(x.notes))
		x.notes, x.noteIDs[e.Note] = append(x.notes, e.Note), id
	}
	if x.marks[partition] == nil {
		x.marks[partition] = map[int64]mark{}
	}
	x.marks[partition][offset] = mark{e.Checksum, id}
}

// Err returns an error while any position's latest entry is unreadable. To call
// that letter pending could replay it twice.
func (x *Index) Err() error {
	if len(x.unreadable) == 0 {
		return nil
	}
	return x.unreadable[slices.Min(slices.Collect(maps.Keys(x.unreadable)))]
}

// Find returns the note on a dead letter in the topic with this ID. An entry for
// an earlier topic of the same name, or for other bytes, does not count.
func (x *Index) Find(topicID string, dead kafka.Record) (Note, bool) {
	m, ok := x.marks[dead.Partition][dead.Offset]
	if !ok || m.checksum != checksum(dead) {
		return Note{}, false
	}
	n := x.notes[m.note]
	if n.TopicID != topicID && n.TopicID != "" && topicID != "" {
		return Note{}, false
	}
	return n, true
}
