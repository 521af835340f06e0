package ledger

import (
	"strconv"
	"testing"

	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/internal/wire/offsets"
	"github.com/eddy/eddy/kafka"
)

func stageText(t *testing.T, l *Ledger, text string, from ...Ref) {
	t.Helper()
	testkit.Must(t, l.Stage(link.Output{Record: kafka.Record{Value: []byte(text)}}, from))
}

func TestRecordsStageTickAndSettleWhileTheLedgerIsBusy(t *testing.T) {
	const records = 50
	l := New(Credit{Records: records, Bytes: 1 << 20}, true)
	p := openAt(l, offsets.Notes{})
	for offset := range int64(records) {
		admit(p, records, Entry{Offset: offset})
	}
	p.AwaitRoom()
	l.mu.Lock()
	for offset := range int64(records) {
		stageText(t, l, strconv.FormatInt(offset, 10), Ref{p, offset})
		p.Tick(offset, "clock", 100+offset)
		p.Settle(offset, Succeeded)
	}
	l.mu.Unlock()

	proposal := l.Propose(offsets.DefaultLimit)
	testkit.Equal(t, "commit", proposal.Commits[p.id].Offset, records)
	testkit.Equal(t, "clock", proposal.Clocks[p.id]["clock"], 100+records-1)
	testkit.Equal(t, "outputs", len(proposal.Outputs), records)
	for i, o := range proposal.Outputs {
		testkit.Equal(t, "output", string(o.Record.Value), strconv.Itoa(i))
	}
}

func TestABatchsOutputDoesNotOvertakeOneInTheInbox(t *testing.T) {
	l := New(Credit{Records: 1000, Bytes: 1 << 20}, true)
	p := openAt(l, offsets.Notes{})
	admit(p, 2, Entry{}, Entry{Offset: 1})
	stageText(t, l, "first", Ref{p, 0})
	stageText(t, l, "second", Ref{p, 0}, Ref{p, 1})
	p.Settle(0, Succeeded)
	p.Settle(1, Succeeded)
	testkit.Equal(t, "output", string(l.Propose(offsets.DefaultLimit).Outputs[0].Record.Value), "first")
}
