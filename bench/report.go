package main

import (
	"fmt"
	"io"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/prometheus/procfs"
)

func printCells(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

func printHeader(out io.Writer, cells ...string) {
	printCells(out, cells...)
	fmt.Fprintf(out, "%s|\n", strings.Repeat("|---", len(cells)))
}

func printList(out io.Writer, rows []row) {
	for _, r := range rows {
		fmt.Fprintln(out, r.name)
		for _, c := range r.contestants {
			fmt.Fprintf(out, "\t%s\n", c.name)
		}
	}
}

func describe(s sample, m metric, err error) string {
	if err != nil {
		line, _, _ := strings.Cut(err.Error(), "\n")
		return "**FAILED**: " + strings.ReplaceAll(line, "|", `\|`)
	}
	return fmt.Sprint(number(s.figures[m]), " ", m)
}

func printRow(out io.Writer, o outcome) {
	fmt.Fprintf(out, "\n### %s\n\n%s\n\n", o.name, o.about)
	main, first := o.columns[0], o.standings[0].name
	header := []string{"Contestant", "Records", "Rounds", string(main), "Range", "÷ " + first}
	for _, m := range o.columns[1:] {
		header = append(header, string(m))
	}
	printHeader(out, header...)
	for _, s := range o.standings {
		cells := []string{s.name, number(float64(s.job.Records)), fmt.Sprint(len(s.samples))}
		if s.err != nil {
			printCells(out, slices.Concat(cells, []string{describe(sample{}, main, s.err)}, make([]string, len(header)-4))...)
			continue
		}
		values := s.values(main)
		cells = append(cells, number(o.median(s.name, main)),
			number(slices.Min(values))+" to "+number(slices.Max(values)), number(ratio(main, s.name, first).of(o)))
		for _, m := range o.columns[1:] {
			cells = append(cells, number(o.median(s.name, m)))
		}
		printCells(out, cells...)
	}
}

func printTargets(out io.Writer, outcomes []outcome) {
	fmt.Fprint(out, "\n### Targets\n\n")
	printHeader(out, "Row", "Figure", "Median", "Target", "Verdict")
	for _, o := range outcomes {
		for _, t := range o.targets {
			value := t.of(o)
			printCells(out, o.name, t.about, number(value), fmt.Sprint(t.relation, " ", english.Sprint(t.bound)), t.verdict(value))
		}
	}
}

func printEnvironment(out io.Writer, o *options) error {
	hardware, err := hardware()
	if err != nil {
		return fmt.Errorf("the benchmarks need Linux's /proc: %w", err)
	}
	fmt.Fprint(out, "### Setting\n\n")
	printHeader(out, "Part", "Version")
	printCells(out, "Machine", hardware)
	printCells(out, "Run", fmt.Sprintf("rounds %d, scale %v", o.rounds, o.scale))
	if commit, err := exec.Command("git", "describe", "--always", "--dirty").Output(); err == nil {
		printCells(out, "eddy", strings.TrimSpace(string(commit)))
	}
	printCells(out, "Go", strings.Join(goVersions(), ", "))
	if o.brokers != "" {
		printCells(out, "Broker", o.brokerVersion)
	}
	if o.java == "" {
		return nil
	}
	version, err := exec.Command("java", "--version").Output()
	if err != nil {
		return fmt.Errorf("java --version: %w", err)
	}
	line, _, _ := strings.Cut(string(version), "\n")
	printCells(out, "Java", line)
	for _, folder := range []string{springJVM, parallelJVM} {
		jars, err := filepath.Glob(filepath.Join(o.java, folder, "*.jar"))
		if err != nil {
			return err
		}
		var names []string
		for _, jar := range jars {
			if name := filepath.Base(jar); notableJars.MatchString(name) {
				names = append(names, strings.TrimSuffix(name, ".jar"))
			}
		}
		printCells(out, "Java peers", strings.Join(names, ", "))
	}
	return nil
}

var (
	notableJars    = regexp.MustCompile(`kafka|reactor-core|parallel-consumer`)
	notableModules = regexp.MustCompile(`/(confluent-kafka-go/v2|franz-go|go-streams|go-retry|rill|ro)$`)
)

func hardware() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return "", err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return "", err
	}
	load, err := proc.LoadAvg()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores of %s, %.0f GiB, %s/%s; load %.1f at the start", runtime.NumCPU(), cpus[0].ModelName,
		float64(*memory.MemTotal)/(1<<20), runtime.GOOS, runtime.GOARCH, load.Load1), nil
}

func goVersions() []string {
	_, librdkafka := ck.LibraryVersion()
	versions := []string{runtime.Version(), "librdkafka " + librdkafka}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return versions
	}
	for _, module := range info.Deps {
		if notableModules.MatchString(module.Path) {
			versions = append(versions, path.Base(strings.TrimSuffix(module.Path, "/v2"))+" "+module.Version)
		}
	}
	return versions
}
