package main

func Example() {
	main()
	// Unordered output:
	// dead letter "ten": strconv.Atoi: parsing "ten": invalid syntax
	// charged 99p on attempt 1
	// charged 250p on attempt 3
}
