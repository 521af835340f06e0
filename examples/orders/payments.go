package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/eddy/eddy/flow"
)

// The prefixes of the ids of the made-up orders that can never be paid.
const (
	hopeless = "hopeless-"
	cursed   = "cursed-"
)

// payments stands in for a flaky payment service. One order in twenty fails once
// or twice before it is paid.
type payments struct {
	// spiteful has it fail for good on the orders that are made up for that.
	spiteful bool
}

func (p payments) pay(ctx context.Context, id string) error {
	select {
	case <-time.After(time.Millisecond):
	case <-ctx.Done():
		return ctx.Err()
	}
	switch luck := crc32.ChecksumIEEE([]byte(id)); {
	case p.spiteful && strings.HasPrefix(id, cursed):
		panic("the payment client has a bug")
	case p.spiteful && strings.HasPrefix(id, hopeless):
		return errors.New("the customer's bank does not answer")
	case luck%20 == 0 && flow.Attempt(ctx) <= 1+int(luck/20%2):
		return errors.New("the payment service is busy")
	}
	return nil
}

// madeUpOrders returns the same 500 lines each time.
func madeUpOrders() (lines []string) {
	for i := range 500 {
		id, customer := fmt.Sprint("order-", i), fmt.Sprintf(`"c%d"`, i%50)
		switch {
		case i == 250:
			id = cursed + id
		case i%100 == 7:
			id = hopeless + id
		case i%100 == 31:
			customer = "null"
		}
		line := fmt.Sprintf(`{"id":%q,"invoice":"%d","quantity":%d,"unit_price":%d.25,"customer":%s}`, id, 1000+i/5, 1+i%4, i%9, customer)
		if i%125 == 60 {
			line = line[:len(line)/2]
		}
		lines = append(lines, line)
	}
	return lines
}
