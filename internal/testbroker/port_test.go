package testbroker

import (
	"net"
	"testing"
	"time"
)

func TestABrokerWaitsForALingeringListenerOnItsPort(t *testing.T) {
	server := New(t, Config{Restartable: true})
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	lingering, err := net.Listen("tcp", server.Cluster().Brokers)
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(200*time.Millisecond, func() { _ = lingering.Close() })

	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
}
