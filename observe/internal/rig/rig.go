// Package rig holds what the tests of the observers share.
package rig

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// Token is a valid control token.
const Token = "0123456789abcdef"

// Call makes a request, with token unless that is empty.
func Call(tb testing.TB, method, url, token, form string) (code int, body string) {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), method, url, strings.NewReader(form))
	if err != nil {
		tb.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		tb.Fatal(err)
	}
	return response.StatusCode, string(data)
}
