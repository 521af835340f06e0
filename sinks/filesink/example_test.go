package filesink_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/eddy/eddy/sinks/filesink"
	"github.com/eddy/eddy/sources/filesource"
)

func Example() {
	type Order struct {
		ID string `json:"id"`
	}
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	input, output, dead := filepath.Join(dir, "in.jsonl"), filepath.Join(dir, "out.jsonl"), filepath.Join(dir, "dead.jsonl")
	_ = os.WriteFile(input, []byte("{\"id\": \"a\"}\nnot JSON\n{\"id\": \"b\"}\n"), 0o600)
	ctx := context.Background()

	err = filesource.New(input).
		TryMap(filesource.DecodeJSON[Order]).
		To(filesink.JSON[Order](output)).
		OnErrorResume(filesink.DeadLetter(dead)).
		Run(ctx)

	written, _ := os.ReadFile(output)
	fmt.Printf("%serror: %v\n", written, err)

	letters, _ := filesource.New(dead).TryMap(filesource.DecodeJSON[struct{ Text string }]).Collect(ctx)
	fmt.Println("dead:", letters)
	// Output:
	// {"id":"a"}
	// {"id":"b"}
	// error: <nil>
	// dead: [{not JSON}]
}
