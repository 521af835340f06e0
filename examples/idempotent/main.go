// Idempotent credits each payment to an account once, though one is delivered
// three times and another fails after its write.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	_ "modernc.org/sqlite"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/operators/idempotent"
	"github.com/eddy/eddy/retry"
)

type payment struct {
	ID    string
	Pence int
}

func credit(ctx context.Context, tx *sql.Tx, p payment) error {
	if _, err := tx.ExecContext(ctx, "UPDATE account SET balance = balance + ?", p.Pence); err != nil {
		return err
	}
	if p.ID == "p2" && flow.Attempt(ctx) == 1 {
		return errors.New("a fault after the write") // rolls back write and mark
	}
	return nil
}

func run(ctx context.Context) error {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	if _, err := db.ExecContext(ctx, "CREATE TABLE account AS SELECT 0 AS balance"); err != nil {
		return err
	}
	payments := flow.Of(payment{"p1", 100}, payment{"p1", 100}, payment{"p2", 25}, payment{"p1", 100})

	store, err := idempotent.NewSQLite(ctx, db, "credit")
	if err != nil {
		return err
	}
	done, err := payments.
		Do(store.Once(func(p payment) string { return p.ID }, credit), flow.Workers(4)).
		RetryWithBackoff(retry.Exponential(10 * time.Millisecond)).
		Collect(ctx)
	if err != nil {
		return err
	}

	var balance int
	if err := db.QueryRowContext(ctx, "SELECT balance FROM account").Scan(&balance); err != nil {
		return err
	}
	fmt.Printf("%d deliveries succeeded; the balance is %dp\n", len(done), balance)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
