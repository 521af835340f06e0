package main

func Example() {
	main()
	// Output: 4 deliveries succeeded; the balance is 125p
}
