package kafkatest

import (
	"github.com/eddy/eddy/internal/testbroker"
	"github.com/eddy/eddy/kafka"
)

// An Option changes the broker that [New] or [Start] provides.
// The default is one plaintext broker that keeps its data in memory.
type Option struct {
	apply func(*testbroker.Config)
}

// TLS encrypts connections, with a certificate from an authority made for the purpose.
// The cluster's properties trust it through ssl.ca.pem.
func TLS() Option {
	return Option{func(c *testbroker.Config) { c.TLS = true }}
}

// ClientCerts is [TLS] with a certificate demanded of each client.
// The cluster's properties carry one in ssl.certificate.pem and ssl.key.pem.
func ClientCerts() Option {
	return Option{func(c *testbroker.Config) { c.ClientCerts = true }}
}

// SASL demands a login by "PLAIN", "SCRAM-SHA-256" or "SCRAM-SHA-512"; any other mechanism fails
// the start. The cluster's properties carry the account in sasl.username and sasl.password.
func SASL(mechanism string) Option {
	return Option{func(c *testbroker.Config) { c.SASL = mechanism }}
}

// Brokers runs n embedded brokers, whatever the environment says. A negative n fails the start,
// and zero is the default.
func Brokers(n int) Option {
	return Option{func(c *testbroker.Config) { c.Brokers = n }}
}

// Restartable keeps data in a temporary directory, so that the broker can be stopped and
// restarted. The broker is embedded, whatever the environment says.
func Restartable() Option {
	return Option{func(c *testbroker.Config) { c.Restartable = true }}
}

func configure(opts []Option) testbroker.Config {
	var config testbroker.Config
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&config)
		}
	}
	return config
}

// Server is an embedded broker for a program that is not a test. It is safe for concurrent use.
type Server struct {
	engine *testbroker.Server
}

// Start starts an embedded broker on a free loopback port, with no topics.
// It ignores the environment. The caller closes it.
func Start(opts ...Option) (*Server, error) {
	engine, err := testbroker.Start(configure(opts))
	if err != nil {
		return nil, err
	}
	return &Server{engine}, nil
}

// Cluster returns the address and login, with short waits between reconnections.
// The caller may change its Properties, which are never nil.
func (s *Server) Cluster() kafka.Cluster { return s.engine.Cluster() }

// Stop drops every connection and refuses new ones until Restart. It fails without [Restartable].
func (s *Server) Stop() error { return s.engine.Stop() }

// Restart stops the broker if it is running, and starts it on the same ports with the same data.
// It fails without [Restartable].
func (s *Server) Restart() error { return s.engine.Restart() }

// Close stops the broker for good and deletes its data. Further calls do nothing.
func (s *Server) Close() error { return s.engine.Close() }
