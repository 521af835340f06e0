// Hello shows a retry and a dead letter, in memory. The failed attempts are logged
// to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

func charge(ctx context.Context, pence int) (string, error) {
	if pence == 250 && flow.Attempt(ctx) < 3 {
		return "", errors.New("the bank is busy")
	}
	return fmt.Sprintf("charged %dp on attempt %d", pence, flow.Attempt(ctx)), nil
}

func show(_ context.Context, receipt string) error {
	_, err := fmt.Println(receipt)
	return err
}

func deadLetter(_ context.Context, f flow.Failure) error {
	_, err := fmt.Printf("dead letter %q: %v\n", f.Origin, f.Err)
	return err
}

func main() {
	err := flow.Of("250", "ten", "99").
		TryMap(strconv.Atoi). // "ten" fails here, and is not retried
		Process(charge).      // 99 does not wait for 250
		RetryWithBackoff(retry.Exponential(100 * time.Millisecond)).
		Do(show).
		OnErrorResume(flow.SinkFunc(deadLetter)).
		Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}
