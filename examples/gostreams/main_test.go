package main

func Example() {
	main()
	// Unordered output:
	// EBB
	// FLOW
	// dead letter 42: go-streams gave a value of type int, where the bridge was told to expect string
}
