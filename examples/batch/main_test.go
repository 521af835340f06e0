package main

func Example() {
	main()
	// Output:
	// rejected {ID:37 Quantity:-1}
	// stored 99 rows
}
