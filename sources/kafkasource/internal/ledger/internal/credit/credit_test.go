package credit

import (
	"math"
	"math/rand/v2"
	"testing"
)

// fill takes records of one size until the account is exhausted, and returns how many it then has.
func fill(a *Account, size int) int {
	for !a.Exhausted() {
		a.Use(Amount{a.used.Records + 1, a.used.Bytes + size})
	}
	return a.used.Records
}

func wantFill(t *testing.T, who string, a *Account, size, want int) {
	t.Helper()
	if got := fill(a, size); got != want {
		t.Errorf("%s got %d records, want %d", who, got, want)
	}
}

func TestOneAccountGetsAllOfWhicheverRunsOutFirst(t *testing.T) {
	for _, c := range []struct {
		total      Amount
		size, want int
	}{
		{Amount{101, math.MaxInt}, 1, 101},
		{Amount{math.MaxInt, 1000}, 100, 10},
		{Amount{100, 1000}, 5000, 1},
		{Amount{1, 1}, 0, 1},
	} {
		wantFill(t, "the only account", NewPool(c.total).Open(true), c.size, c.want)
		wantFill(t, "one that may not borrow", NewPool(c.total).Open(false), c.size, (c.want+1)/2)
	}
}

func TestAStuckAccountLeavesTheOthersTheirReserves(t *testing.T) {
	pool := NewPool(Amount{120, 1 << 20})
	stuck, second, third := pool.Open(true), pool.Open(true), pool.Open(true)
	wantFill(t, "the first", stuck, 1, 20+60)
	wantFill(t, "the second", second, 1, 20)
	stuck.Use(Amount{Records: 50})
	wantFill(t, "the third, after 30 came back,", third, 1, 20+30)
	if used := pool.UsedRecords(); used != 120 {
		t.Errorf("%d records are in use, want all 120", used)
	}
	stuck.Close()
	third.Close()
	wantFill(t, "the second, left alone,", second, 1, 120)
	wantFill(t, "a newcomer", pool.Open(true), 1, 30)
}

func TestAnAccountThatMayNotBorrowHasItsReserveAlone(t *testing.T) {
	pool := NewPool(Amount{100, 1 << 20})
	modest, busy := pool.Open(false), pool.Open(true)
	wantFill(t, "the one that may not borrow", modest, 1, 25)
	wantFill(t, "the other", busy, 1, 75)
}

func TestEveryAccountCanTakeARecordHoweverSmallTheTotal(t *testing.T) {
	pool := NewPool(Amount{2, 2})
	for range 10 {
		if a := pool.Open(true); fill(a, 100) != 1 {
			t.Fatalf("an account got %d records", a.used.Records)
		}
	}
}

func TestTheMarksLieApart(t *testing.T) {
	type marks struct{ exhausted, usable, hasRoom, relieved bool }
	for used, want := range map[int]marks{
		80: {exhausted: true},
		71: {},
		70: {usable: true},
		61: {usable: true},
		60: {usable: true, hasRoom: true},
		41: {usable: true, hasRoom: true},
		40: {usable: true, hasRoom: true, relieved: true},
	} {
		for _, amount := range []Amount{{Records: used}, {Bytes: used}} {
			a := NewPool(Amount{80, 80}).Open(true)
			a.Use(amount)
			if got := (marks{a.Exhausted(), a.Usable(), a.HasRoom(Amount{20, 20}), a.Relieved()}); got != want {
				t.Errorf("with %+v of 80 in use: got %+v, want %+v", amount, got, want)
			}
		}
	}
}

func TestAccountsTogetherStayWithinTheTotal(t *testing.T) {
	const total = 1000
	random, pool := rand.New(rand.NewPCG(1, 2)), NewPool(Amount{total, 1 << 30})
	var accounts []*Account
	for i := range 7 {
		accounts = append(accounts, pool.Open(i > 1))
	}
	for range 2000 {
		a := accounts[random.IntN(len(accounts))]
		if random.IntN(2) == 0 {
			a.Use(Amount{Records: random.IntN(a.used.Records + 1)})
		} else if got := fill(a, 1); got < total/2/len(accounts) {
			t.Fatalf("an account was exhausted by %d records, within its reserve", got)
		}
		sum := 0
		for _, a := range accounts {
			sum += a.used.Records
		}
		if sum > total {
			t.Fatalf("%d records are in use", sum)
		}
	}
}
