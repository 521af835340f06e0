//go:build interop

package interop

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/eddy/eddy/internal/testkit"
	"github.com/eddy/eddy/kafka/kafkatest"
)

// startPeer runs spring/Peer.java with these containers until the test ends.
func startPeer(t *testing.T, broker *kafkatest.Broker, run string, containers ...string) {
	t.Helper()
	jars := os.Getenv("EDDY_TEST_SPRING_JARS")
	if jars == "" || os.Getenv("EDDY_TEST_BROKERS") == "" {
		t.Fatal(`this test needs Spring's jars and Apache Kafka; run "make test-interop"`)
	}
	peer := exec.CommandContext(t.Context(), "java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-cp", filepath.Join(jars, "*"),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dbrokers=" + broker.Cluster().Brokers, "-Drun=" + run,
		filepath.Join("spring", "Peer.java"),
	}, containers...)...)
	peer.Stderr = t.Output()
	// The open pipe keeps the peer alive, so it cannot outlast a test that is killed.
	_, err := peer.StdinPipe()
	testkit.Must(t, err)
	output, err := peer.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, peer.Start())
	t.Cleanup(func() { _ = peer.Wait() })

	if line, err := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		t.Fatalf("Spring did not start: it printed %q (%v)", line, err)
	}
}
