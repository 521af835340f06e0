// Package credit bounds the records and bytes that a source has unsettled.
//
// Half of the total is reserved, in equal shares, for the accounts. The other
// half is lent to whoever asks first. So one busy partition can use most of the
// total, and one stuck partition can never take another's reserve.
//
// Nothing here is safe for concurrent use.
package credit

// An Amount is a number of records and their size.
type Amount struct{ Records, Bytes int }

// A Pool is the credit of one source.
type Pool struct {
	total, reserve, lent Amount
	usedRecords          int
	accounts             map[*Account]struct{}
}

// NewPool returns a pool with no accounts.
func NewPool(total Amount) *Pool { return &Pool{total: total, accounts: map[*Account]struct{}{}} }

// Resize changes the total.
func (p *Pool) Resize(total Amount) {
	if total != p.total {
		p.total = total
		p.share()
	}
}

// UsedRecords returns how many the accounts have in use together.
func (p *Pool) UsedRecords() int { return p.usedRecords }

// An Account is the credit of one partition.
type Account struct {
	pool           *Pool
	mayBorrow      bool
	used, borrowed Amount
}

// Open adds an account. One that may not borrow has its reserve alone.
func (p *Pool) Open(mayBorrow bool) *Account {
	a := &Account{pool: p, mayBorrow: mayBorrow}
	p.accounts[a] = struct{}{}
	p.share()
	return a
}

// Close returns the account's credit. It must not be used again.
func (a *Account) Close() {
	a.Use(Amount{})
	delete(a.pool.accounts, a)
	a.pool.share()
}

func (p *Pool) share() {
	n := max(1, len(p.accounts))
	reserve := func(total int) int { return max(1, (total-total/2)/n) }
	p.reserve = Amount{reserve(p.total.Records), reserve(p.total.Bytes)}
	for a := range p.accounts {
		a.Use(a.used)
	}
}

// Use sets how much of the account is in use.
func (a *Account) Use(used Amount) {
	p := a.pool
	borrowed := Amount{max(0, used.Records-p.reserve.Records), max(0, used.Bytes-p.reserve.Bytes)}
	p.lent.Records += borrowed.Records - a.borrowed.Records
	p.lent.Bytes += borrowed.Bytes - a.borrowed.Bytes
	p.usedRecords += used.Records - a.used.Records
	a.used, a.borrowed = used, borrowed
}

// Limit is the account's reserve and all that the others have not borrowed.
func (a *Account) Limit() Amount {
	p := a.pool
	if !a.mayBorrow {
		return p.reserve
	}
	return Amount{
		p.reserve.Records + max(0, p.total.Records/2-p.lent.Records+a.borrowed.Records),
		p.reserve.Bytes + max(0, p.total.Bytes/2-p.lent.Bytes+a.borrowed.Bytes),
	}
}

// Room returns what the account has left before its high mark. It may be less than nothing.
func (a *Account) Room() Amount {
	limit := a.Limit()
	return Amount{limit.Records - a.used.Records, limit.Bytes - a.used.Bytes}
}

// Exhausted reports whether the account has reached its high mark.
func (a *Account) Exhausted() bool {
	limit := a.Limit()
	return a.used.Records >= limit.Records || a.used.Bytes >= limit.Bytes
}

// Relieved reports whether the account is back at its low mark, half its limit.
func (a *Account) Relieved() bool {
	limit := a.Limit()
	return a.used.Records <= limit.Records/2 && a.used.Bytes <= limit.Bytes/2
}

// HasRoom reports whether the account is relieved, or has that much to spare.
func (a *Account) HasRoom(room Amount) bool {
	limit := a.Limit()
	return a.used.Records <= max(limit.Records/2, limit.Records-room.Records) &&
		a.used.Bytes <= max(limit.Bytes/2, limit.Bytes-room.Bytes)
}

// Usable reports whether the account has an eighth of its limit to spare: enough
// to be worth a fetch, when the rest is stuck above the low mark.
func (a *Account) Usable() bool {
	limit := a.Limit()
	return !a.Exhausted() && a.HasRoom(Amount{limit.Records / 8, limit.Bytes / 8})
}
