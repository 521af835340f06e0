// Customoperator shows an operator of one's own, with a timer and held records.
// It is in delay.go, and main_test.go holds it to the rules of package flow.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/eddy/eddy/flow"
)

func remind(_ context.Context, basket string) error {
	_, err := fmt.Println("sent a reminder about", basket)
	return err
}

func main() {
	err := flow.Of("basket 1", "basket 2").
		Tap(func(basket string) { fmt.Println(basket, "was left at the till") }).
		Via(Delay[string](200 * time.Millisecond)).
		Do(remind).
		Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}
