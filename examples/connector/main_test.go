package main

func Example() {
	main()
	// Output:
	// stored 1
	// stored 3
	// acknowledged 3 messages
}
