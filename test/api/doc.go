// Package api holds the exported API to its promised signatures, and to the rules
// that let it grow.
package api
