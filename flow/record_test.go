package flow

import (
	"reflect"
	"testing"
)

func TestTheRecordOfAnIntFitsInACacheLine(t *testing.T) {
	if size := reflect.TypeFor[valueRecord[int]]().Size(); int(size) > len(cacheLinePad{}) {
		t.Errorf("it takes %d bytes; move what the usual record does without to its annex", size)
	}
}

func TestAnObservedRecordFitsInTwoCacheLines(t *testing.T) {
	if size := reflect.TypeFor[observedRecord]().Size(); int(size) > 2*len(cacheLinePad{}) {
		t.Errorf("it takes %d bytes", size)
	}
}
