// Replay measures scalesim's own share of the CPU that the replay of a trace takes.
//
//	go run -C bench ./replay --jobs 10000
//
// It writes a seeded trace of GPU Jobs, 20 to a real second, which keep 100
// nodes about four fifths busy, and runs it. The figures are those of the
// result's components. scalesim's covers the command from its start, and so
// reading and validating the trace too; it ends before the reports are written.
// The status is 1 if the run fails or the share is not below 10%.
package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
)

const maxSharePercent = 10

//go:embed scenario.yaml
var scenario []byte

func main() {
	jobs := flag.Int("jobs", 10000, "rows of the trace")
	binary := flag.String("scalesim", "", "`path` of a scalesim binary (default: build the checkout)")
	flag.Parse()
	// Ctrl-C reaches scalesim too, which cleans up and ends the wait for it.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := benchmark(*jobs, *binary); err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func benchmark(jobs int, binary string) error {
	dir, err := os.MkdirTemp("", "scalesim-replay-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	in := func(name string) string { return filepath.Join(dir, name) }
	run := func(program string, args ...string) error {
		cmd := exec.Command(program, args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "GOWORK=off", "SCALESIM_HOME="+in("home")), os.Stderr, os.Stderr
		return cmd.Run()
	}
	if binary == "" {
		binary = in("scalesim")
		if err := run("go", "build", "-C", "..", "-o", binary, "./cmd/scalesim"); err != nil {
			return fmt.Errorf("build scalesim from bench/: %w", err)
		}
	}
	if err := errors.Join(os.WriteFile(in("scenario.yaml"), scenario, 0o600), os.WriteFile(in("jobs.csv"), trace(jobs), 0o600)); err != nil {
		return err
	}
	if err := run(binary, "run", in("scenario.yaml"), "--set", fmt.Sprint("jobs=", jobs), "--out", in("out")); err != nil {
		return fmt.Errorf("the run did not pass: %w", err)
	}
	result, err := os.ReadFile(in("out/result.json"))
	if err != nil {
		return err
	}
	return report(result)
}

func trace(jobs int) []byte {
	random := rand.New(rand.NewPCG(1, 1))
	rows := bytes.NewBufferString("submitted,team,gpus,seconds\n")
	at := 0.0
	for range jobs {
		fmt.Fprintf(rows, "%.1f,team-%d,%d,%.0f\n", at, random.IntN(5), 1<<random.IntN(4), 120+800*random.Float64())
		at += 3 * random.ExpFloat64()
	}
	return rows.Bytes()
}

func report(data []byte) error {
	var result struct {
		Components []struct {
			Name            string
			CPUSeconds      float64
			PeakMemoryBytes uint64
		}
	}
	if err := json.Unmarshal(data, &result); err != nil {
		return err
	}
	var own, total float64
	for _, c := range result.Components {
		total += c.CPUSeconds
		if c.Name == "scalesim" {
			own = c.CPUSeconds
		}
	}
	if own == 0 {
		return errors.New("the result has no CPU time for scalesim")
	}
	fmt.Print("| Process | CPU | Share | Peak memory |\n|---|--:|--:|--:|\n")
	for _, c := range result.Components {
		fmt.Printf("| %s | %.1f s | %.1f%% | %d MiB |\n", c.Name, c.CPUSeconds, 100*c.CPUSeconds/total, c.PeakMemoryBytes>>20)
	}
	if share := 100 * own / total; share >= maxSharePercent {
		return fmt.Errorf("scalesim took %.1f%% of the CPU, and must stay below %d%%", share, maxSharePercent)
	}
	return nil
}
