// Package keytype refuses key types that compile but cannot mean what was intended.
package keytype

import (
	"fmt"
	"reflect"
)

// Check refuses a pointer to a string or a number, as an optional field of a decoded
// record is: each element would have a key of its own. A pointer to anything else
// may well be shared on purpose.
func Check[K comparable]() error {
	t := reflect.TypeFor[K]()
	if t.Kind() != reflect.Pointer {
		return nil
	}
	if v := reflect.Zero(t.Elem()); v.Kind() == reflect.String || v.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat() {
		return fmt.Errorf("the key is a %v, which is compared by address, so equal values would be different keys; return the %v itself", t, t.Elem())
	}
	return nil
}
