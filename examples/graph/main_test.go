package main

func Example() {
	main()
	// Unordered output:
	// shipped A1 by van
	// shipped A2 by air
	// set aside {A3 AQ} in step "book flight": no carrier
	// audited {A1 GB}
	// audited {A2 FR}
	// audited {A3 AQ}
}
