// Package child runs a test binary again as a process of its own, which the test
// can signal and measure.
package child

import (
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"
)

const jobVariable = "EDDY_TEST_CHILD_JOB"

// Main is the body of TestMain. In a child it runs the job, and exits with status 1
// if that fails.
func Main[Job any](m *testing.M, run func(Job) error) {
	text := os.Getenv(jobVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var job Job
	if err := json.Unmarshal([]byte(text), &job); err != nil {
		log.Fatal(err)
	}
	go func() { // so as not to outlive a test that dies
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if err := run(job); err != nil {
		log.Fatal(err)
	}
}

// A Process is a child. Its methods are safe for concurrent use.
type Process struct {
	command *exec.Cmd
	ended   chan struct{}
}

// Start runs job in binary, whose TestMain calls [Main]. The caller kills it.
func Start[Job any](binary string, job Job, stdout, stderr io.Writer) (*Process, error) {
	text, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	p := &Process{exec.Command(binary), make(chan struct{})}
	p.command.Env = append(os.Environ(), jobVariable+"="+string(text), "GORACE=halt_on_error=1")
	p.command.Stdout, p.command.Stderr = stdout, stderr
	if _, err := p.command.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		_ = p.command.Wait() // Wait returns the state
	}()
	return p, nil
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Signal sends s to the process, unless it has ended.
func (p *Process) Signal(s os.Signal) { _ = p.command.Process.Signal(s) }

// Ended is closed once the process has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Wait returns how the process ended.
func (p *Process) Wait() *os.ProcessState {
	<-p.ended
	return p.command.ProcessState
}

// Kill sends SIGKILL, and returns how the process ended.
func (p *Process) Kill() *os.ProcessState {
	p.Signal(os.Kill)
	return p.Wait()
}
