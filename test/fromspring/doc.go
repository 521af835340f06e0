// Package fromspring tests the claims of docs/from-spring.md. Each row of that
// page's tables names its tests, here or elsewhere, in a comment.
package fromspring
