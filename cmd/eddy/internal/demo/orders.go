package demo

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/eddy/eddy/kafka"
)

type order struct {
	ID       int64  `json:"id"`
	Customer string `json:"customer"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	Pence    int    `json:"pence"`
	Currency string `json:"currency"`
}

func (o order) check() error {
	switch {
	case o.Customer == "":
		return fmt.Errorf("order %d has no customer", o.ID)
	case o.Currency != "GBP":
		return fmt.Errorf("order %d is in %s, and only GBP is accepted", o.ID, o.Currency)
	}
	return nil
}

var items = []string{"enamel mug", "tea towel", "storm lantern", "garden twine", "picnic blanket"}

// orderAt makes up the order placed at a time. About one in eight cannot be billed.
func orderAt(at time.Time) kafka.Record {
	o := order{
		ID: at.UnixMilli() / pace.Milliseconds() % 1e6, Customer: fmt.Sprint("c-", 100+rand.N(200)),
		Item: items[rand.N(len(items))], Quantity: 1 + rand.N(6), Pence: 199 + 50*rand.N(40), Currency: "GBP",
	}
	luck := rand.N(100)
	if luck < 8 {
		o.Customer = ""
	} else if luck < 10 {
		o.Currency = "EUR"
	}
	value, _ := json.Marshal(o) // strings and numbers cannot fail
	if luck >= 97 {
		value = value[:len(value)-1]
	}
	return kafka.Record{
		Key: fmt.Append(nil, o.ID), Value: value, Timestamp: at,
		Headers: []kafka.Header{{Key: "channel", Value: []byte("web")}, {Key: "request-id", Value: fmt.Appendf(nil, "%016x", rand.Uint64())}},
	}
}
