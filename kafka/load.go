package kafka

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/eddy/eddy/internal/redact"
)

const maxFileSize = 1 << 20

// javaEscapes are the two that kcat also removes, because Java's tools write them.
var javaEscapes = strings.NewReplacer(`\:`, ":", `\=`, "=")

// LoadCluster reads a librdkafka properties file of at most 1 MiB, as kcat -F
// does: one name=value on each line, and comments on lines that start with #.
// The file is UTF-8, or UTF-16 with a byte order mark.
//
// Values are literal, except that space around them is dropped and \: and \=
// lose their backslash. Nothing is expanded or unquoted, a # inside a line is
// kept, and lines are not continued. If a name repeats, its last value counts.
//
// bootstrap.servers becomes Brokers, which stays empty if the file has none.
// Errors give the line number, and never quote a value.
func LoadCluster(path string) (Cluster, error) {
	f, err := os.Open(path)
	if err != nil {
		return Cluster{}, fmt.Errorf("kafka: load cluster: %w", err)
	}
	defer func() { _ = f.Close() }()
	c, err := readCluster(f)
	if err != nil {
		return Cluster{}, fmt.Errorf("kafka: load cluster from %s: %w", path, err)
	}
	return c, nil
}

func readCluster(r io.Reader) (Cluster, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return Cluster{}, err
	}
	if len(text) > maxFileSize {
		return Cluster{}, errors.New("it is over 1 MiB, too large for a properties file; check the path")
	}
	c := Cluster{Properties: map[string]string{}}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, err := parseProperty(line)
		switch {
		case err != nil:
			return Cluster{}, fmt.Errorf("line %d: %w", i+1, err)
		case name == "bootstrap.servers" || name == "metadata.broker.list":
			c.Brokers = value
		default:
			c.Properties[name] = value
		}
	}
	return c, nil
}

func parseProperty(line string) (name, value string, err error) {
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return "", "", errors.New("this is not UTF-8 text; save the file as UTF-8")
	}
	name, value, found := strings.Cut(javaEscapes.Replace(line), "=")
	name = strings.TrimSpace(name)
	if !found || !redact.WellFormed(name) {
		return "", "", errors.New("expected name=value on one line, with a lower-case name such as security.protocol, or a # comment")
	}
	if name == "sasl.jaas.config" {
		return "", "", errors.New("sasl.jaas.config is for Java clients; replace it with sasl.username and sasl.password, without quotes")
	}
	return name, strings.TrimSpace(value), nil
}
