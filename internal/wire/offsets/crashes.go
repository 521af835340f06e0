package offsets

import (
	"maps"
	"strconv"
	"strings"
)

// What is known of crashes is kept among the marks, so that an older release still reads the rest.
const (
	runningMark  = "eddy.r"
	countMark    = "eddy.c"
	startedMark  = "eddy.u"
	suspectsMark = "eddy.s"
	doubtedMark  = "eddy.d"
	pardonsMark  = "eddy.p"
	recordPrefix = "eddy.k"
)

// Crashes is what a commit says of its partition's owners that did not stop cleanly.
type Crashes struct {
	// Running is true until the owner lets go of the partition.
	Running bool
	// Count is how many owners in a row have crashed.
	Count int
	// Pardons is how many more crashes are taken to come from outside, as a recent one did.
	Pardons int
	// The rest are the ends of stretches that begin at the commit, or zero. The owner has run no record
	// beyond Started. Those before Suspects run alone, and those before Doubted after another has succeeded.
	Started, Suspects, Doubted int64
	// Records are those that are known by offset.
	Records map[int64]Suspicion
}

// A Suspicion is a set of facts about one record.
type Suspicion uint8

const (
	// Alone is true while no other record runs in the process.
	Alone Suspicion = 1 << iota
	// Counts is true if a crash now is held against it.
	Counts
	// Struck is true once one was.
	Struck
	// Latest is true if that was the partition's last crash.
	Latest
	// Blamed is true once another was, after Struck and Extra.
	Blamed
	// Sent is true once it has been sent to the failure handlers.
	Sent
	// Keyless is true if only its key is being worked out or, once it is blamed, if that killed.
	Keyless
	// Extra is true if the process has died in its turn without a witness, or if a second crash was held against it.
	Extra
)

// Name is the facts that hold only for a record's turn.
const Name = Alone | Counts | Keyless

// Evidence is the facts that crashes leave against a record that is not blamed yet.
const Evidence = Struck | Latest | Extra

// Released returns c as it would be if its owner had let go of the partition.
func (c Crashes) Released() Crashes {
	c.Running, c.Records = false, maps.Clone(c.Records)
	for offset, s := range c.Records {
		if s&Alone != 0 {
			c.Records[offset] &^= Name
		}
	}
	return c
}

func (c Crashes) marks() map[string]int64 {
	marks := map[string]int64{countMark: int64(c.Count), startedMark: c.Started, suspectsMark: c.Suspects, doubtedMark: c.Doubted}
	marks[pardonsMark] = int64(c.Pardons)
	if c.Running {
		marks[runningMark] = 1
	}
	for offset, s := range c.Records {
		marks[recordPrefix+strconv.FormatInt(offset, 10)] = int64(s)
	}
	maps.DeleteFunc(marks, func(_ string, value int64) bool { return value == 0 })
	return marks
}

// Size returns how much c adds to the notes.
func (c Crashes) Size() (bytes int) {
	for name, value := range c.marks() {
		bytes += len("&=") + len(name) + len(strconv.FormatInt(value, 10))
	}
	return bytes
}

// WithCrashes returns the notes with c among their marks.
func (n Notes) WithCrashes(c Crashes) Notes {
	marks := c.marks()
	maps.Copy(marks, n.Marks)
	n.Marks = marks
	return n
}

// CutCrashes returns the notes without what they say of crashes, and that.
func (n Notes) CutCrashes() (Notes, Crashes) {
	n.Marks = maps.Clone(n.Marks)
	cut := func(name string) int64 {
		defer delete(n.Marks, name)
		return max(0, n.Marks[name])
	}
	c := Crashes{
		Running: cut(runningMark) > 0, Count: int(min(cut(countMark), 1<<20)), Pardons: int(min(cut(pardonsMark), 1<<20)),
		Started: cut(startedMark), Suspects: cut(suspectsMark), Doubted: cut(doubtedMark),
	}
	for name := range n.Marks {
		digits, ours := strings.CutPrefix(name, recordPrefix)
		if offset, err := strconv.ParseInt(digits, 10, 64); ours && err == nil {
			if c.Records == nil {
				c.Records = map[int64]Suspicion{}
			}
			c.Records[offset] = Suspicion(cut(name))
		}
	}
	return n, c
}
