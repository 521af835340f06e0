module github.com/eddy/eddy

go 1.27.3

require (
	github.com/sethvargo/go-retry v0.7.0
	pgregory.net/rapid v1.3.0
)
