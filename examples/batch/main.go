// Batch inserts 100 rows into SQLite in bulk. One breaks a constraint and so fails
// its whole statement; Bisect finds it, and the other 99 are stored.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/retry"
)

type row struct{ ID, Quantity int }

func rows(yield func(row) bool) {
	for id := 1; id <= 100; id++ {
		r := row{ID: id, Quantity: 1}
		if id == 37 {
			r.Quantity = -1
		}
		if !yield(r) {
			return
		}
	}
}

type table struct{ db *sql.DB }

func (t table) insert(ctx context.Context, items []*flow.Item[row, row]) error {
	var args []any
	for _, item := range items {
		args = append(args, item.Value.ID, item.Value.Quantity)
	}
	statement := "INSERT INTO lines VALUES (?, ?)" + strings.Repeat(", (?, ?)", len(items)-1) //nolint:gosec // only placeholders are joined
	if _, err := t.db.ExecContext(ctx, statement, args...); err != nil {
		if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_CHECK {
			return retry.Permanent(err) // some row is bad, so bisect without retrying
		}
		return err
	}
	for _, item := range items {
		item.Succeed(item.Value)
	}
	return nil
}

func reject(_ context.Context, f flow.Failure) error {
	_, err := fmt.Printf("rejected %+v\n", f.Input)
	return err
}

func run(ctx context.Context) error {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	if _, err := db.ExecContext(ctx, "CREATE TABLE lines (id INTEGER PRIMARY KEY, quantity INTEGER CHECK (quantity > 0))"); err != nil {
		return err
	}

	err = flow.FromSeq(rows).
		ProcessBatch(50, time.Second, table{db}.insert, flow.Bisect()).
		RetryWithBackoff(retry.Exponential(100 * time.Millisecond)).
		OnErrorResume(flow.SinkFunc(reject)).
		Run(ctx)
	if err != nil {
		return err
	}

	var stored int
	if err := db.QueryRowContext(ctx, "SELECT count(*) FROM lines").Scan(&stored); err != nil {
		return err
	}
	fmt.Println("stored", stored, "rows")
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
