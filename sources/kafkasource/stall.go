package kafkasource

import "time"

// stalledAfter is how long a partition is without credit and progress before the log says so.
const stalledAfter = 5 * time.Second

// warnOfStall logs, once for each stall, that stuck records have begun to hold up the
// other keys. A retry topic is left out, since its records are meant to wait.
func (p *poller) warnOfStall(l *lane) {
	if l.owed == 0 || l.route.isRetry() || p.reviewed.Sub(l.owedSince) < stalledAfter || l.warned.After(l.owedSince) {
		return
	}
	l.warned = p.reviewed
	p.board.mu.Lock()
	oldest, _ := l.tracker.Oldest()
	p.board.mu.Unlock()
	p.log.Warn("waiting records have used up the partition's credit, so all its keys wait; mend or give up what they wait for, or raise kafkasource.Credit",
		"partition", l.partition.String(), "unsettled", l.owed, "oldest_offset", oldest)
}
