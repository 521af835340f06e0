package main

func Example() {
	main()
	// Output:
	// transfers      1000
	// debits          999
	// credits         999
	// transfers.DLQ     1
}
