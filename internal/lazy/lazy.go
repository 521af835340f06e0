// Package lazy lets a source give flow an origin that is built only when someone asks for it.
package lazy

// A Token keeps the types of other modules from having these methods by accident.
type Token struct{}

// An Origin stands for the value that Box returns. If that has a String or a WrittenAt method, so has it.
type Origin interface{ Box(Token) any }

// An OriginOf is an [Origin] that gives its value without boxing it.
type OriginOf[T any] interface {
	Origin
	Get(Token) T
}
