// Package testbroker runs the embedded broker behind package kafkatest, and finds the
// external one that the environment names.
//
// Tests that inject faults need the broker itself, whatever the environment says:
//
//	server := testbroker.New(t, testbroker.Config{})
//	broker := kafkatest.Attach(t, server.Cluster())
//	server.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas})
package testbroker

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/eddy/eddy/kafka"
)

// Config describes a cluster. The zero value is one plaintext broker that keeps its data in memory.
type Config struct {
	Security

	Brokers     int         // zero means one
	Restartable bool        // keep data in a temporary directory, so that Stop and Restart work
	Fake        []kfake.Opt // applied last, at every start
}

// Server is an embedded cluster on loopback. It is safe for concurrent use.
type Server struct {
	options []kfake.Opt
	brokers string
	login   login
	dataDir string // empty unless restartable

	mu     sync.Mutex
	ports  []*reservedPort
	fake   *kfake.Cluster // nil while stopped
	closed bool
}

// New starts an embedded cluster that is closed when the test ends. It fails the test if it cannot.
func New(tb testing.TB, config Config) *Server {
	tb.Helper()
	server, err := Start(config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})
	return server
}

// Start starts an embedded cluster on free ports. The caller closes it.
func Start(config Config) (*Server, error) {
	s := new(Server)
	if err := s.open(config); err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded broker: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) open(config Config) error {
	if config.Brokers < 0 {
		return fmt.Errorf("%d brokers: want at least one", config.Brokers)
	}
	secured, login, err := config.embedded()
	if err != nil {
		return err
	}
	s.login = login

	var numbers []int
	var addresses []string
	for range max(config.Brokers, 1) {
		port, err := reservePort()
		if err != nil {
			return err
		}
		s.ports = append(s.ports, port)
		numbers = append(numbers, int(port.address.Port()))
		addresses = append(addresses, port.address.String())
	}
	s.brokers = strings.Join(addresses, ",")

	// The timers are those of scripts/kafka.sh.
	s.options = []kfake.Opt{
		kfake.Ports(numbers...),
		kfake.ListenFn(listenOnReserved),
		kfake.ClusterID(s.brokers), // by default every cluster has the same
		kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(500 * time.Millisecond),
		kfake.BrokerConfigs(map[string]string{
			"group.consumer.heartbeat.interval.ms": "2000",
			"group.consumer.session.timeout.ms":    "10000",
		}),
	}
	if config.Restartable {
		if s.dataDir, err = os.MkdirTemp("", "eddy-broker-"); err != nil {
			return err
		}
		s.options = append(s.options, kfake.DataDir(s.dataDir))
	}
	s.options = append(s.options, secured...)
	s.options = append(s.options, config.Fake...)
	return s.listen()
}

func (s *Server) listen() error {
	fake, err := kfake.NewCluster(s.options...)
	if err != nil {
		return err
	}
	fake.Fault(kafkaLimits()...)
	s.fake = fake
	return nil
}

// Cluster returns the address and login. The caller may change its Properties, which are never nil.
func (s *Server) Cluster() kafka.Cluster {
	return s.login.cluster(s.brokers)
}

// Fake returns the running cluster, or nil while it is stopped.
// A restart makes a new one, without the faults and controls of the old.
func (s *Server) Fake() *kfake.Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fake
}

// Stop drops every connection and refuses new ones until Restart.
// It fails unless the server is restartable.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRestartable(); err != nil {
		return err
	}
	s.halt()
	return nil
}

// Restart stops the server if it is running, and starts it on the same ports with the same data.
// It fails unless the server is restartable.
func (s *Server) Restart() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRestartable(); err != nil {
		return err
	}
	s.halt()
	if err := s.listen(); err != nil {
		return fmt.Errorf("restart the embedded broker: %w", err)
	}
	return nil
}

// Close stops the server for good and deletes its data. Further calls do nothing.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.halt()

	var err error
	for _, port := range s.ports {
		err = errors.Join(err, port.release())
	}
	if s.dataDir != "" {
		err = errors.Join(err, os.RemoveAll(s.dataDir))
	}
	return err
}

func (s *Server) checkRestartable() error {
	switch {
	case s.closed:
		return errors.New("the embedded broker is closed")
	case s.dataDir == "":
		return errors.New("the embedded broker would lose its data: start it as Restartable")
	}
	return nil
}

func (s *Server) halt() {
	if s.fake != nil {
		s.fake.Close()
		s.fake = nil
	}
}
