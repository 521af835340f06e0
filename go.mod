module github.com/eddy/eddy

go 1.27.3
