package kafkatest

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/eddy/eddy/kafka"
)

// connectOptions translates a cluster's librdkafka properties for franz-go.
func connectOptions(cluster kafka.Cluster) ([]kgo.Opt, error) {
	seeds := strings.Fields(strings.ReplaceAll(cluster.Brokers, ",", " "))
	if len(seeds) == 0 {
		return nil, errors.New("the cluster names no broker: set Brokers to host:port")
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("kafkatest"),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}

	protocol := strings.ToLower(cluster.Properties["security.protocol"])
	if !slices.Contains([]string{"", "plaintext", "ssl", "sasl_plaintext", "sasl_ssl"}, protocol) {
		return nil, fmt.Errorf("unknown security.protocol %q: use plaintext, ssl, sasl_plaintext or sasl_ssl", protocol)
	}
	if strings.HasSuffix(protocol, "ssl") {
		config, err := tlsConfig(cluster.Properties)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if strings.HasPrefix(protocol, "sasl") {
		mechanism, err := saslMechanism(cluster.Properties)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(mechanism))
	}
	return opts, nil
}

func tlsConfig(properties map[string]string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority := properties["ssl.ca.pem"]; authority != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(authority)) {
			return nil, errors.New("ssl.ca.pem holds no PEM certificate")
		}
	}
	if certificate := properties["ssl.certificate.pem"]; certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(properties["ssl.key.pem"]))
		if err != nil {
			return nil, fmt.Errorf("ssl.certificate.pem and ssl.key.pem: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func saslMechanism(properties map[string]string) (sasl.Mechanism, error) {
	user, password := properties["sasl.username"], properties["sasl.password"]
	switch name := cmp.Or(properties["sasl.mechanism"], properties["sasl.mechanisms"]); name {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("unsupported sasl.mechanism %q: use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", name)
	}
}
