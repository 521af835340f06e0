package filesource_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/eddy/eddy/sources/filesource"
)

func ExampleFromReader() {
	type Order struct{ ID string }
	input := strings.NewReader(`{"id": "a"}` + "\r\n\r\n" + `{"id": "b"}`)

	orders, err := filesource.FromReader("orders", input).
		TryMap(filesource.DecodeJSON[Order]).
		Collect(context.Background())

	fmt.Println(orders, err)
	// Output: [{a} {b}] <nil>
}
