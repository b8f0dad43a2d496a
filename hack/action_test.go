// Package hack holds the scripts behind the GitHub Action and releases, and their tests.
package hack

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// standIn plays scalesim: it prints its arguments and exits as told.
const standIn = `#!/bin/sh
printf '<%s>' "$@"
if [ -n "$AWAIT_SIGNAL" ]; then
  trap 'sleep 1; echo cleaned up; exit 130' TERM
  printf '\nwaiting\n'
  while :; do sleep 1; done
fi
exit "${EXIT:-0}"
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// step prepares a script as a runner would, in a folder that holds the stand-in.
func step(t *testing.T, script string, env ...string) (cmd *exec.Cmd, outputs func() string) {
	t.Helper()
	script, err := filepath.Abs(script)
	check(t, err)
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "stand-in"), []byte(standIn), 0o755))
	cmd = exec.CommandContext(t.Context(), "bash", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "RUNNER_TEMP="+dir, "GITHUB_OUTPUT=outputs", "GITHUB_PATH=path", "BINARY=./stand-in", "no_proxy=*")
	cmd.Env = append(cmd.Env, env...)
	return cmd, func() string {
		data, _ := os.ReadFile(filepath.Join(dir, "outputs")) // absent when the step set none
		return string(data)
	}
}

func serveReleases(t *testing.T) string {
	t.Helper()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	check(t, files.WriteHeader(&tar.Header{Name: "scalesim", Mode: 0o755, Size: int64(len(standIn))}))
	_, err := io.WriteString(files, standIn)
	check(t, errors.Join(err, files.Close(), zipped.Close()))

	name := fmt.Sprintf("scalesim_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	line := func(content []byte, name string) string { return fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name) }
	mux := http.NewServeMux()
	for release, checksums := range map[string]string{
		"/latest/download/": line(archive.Bytes(), name),
		"/download/v1.0.0/": line(nil, name+".sbom") + line(archive.Bytes(), name),
		"/download/v2.0.0/": line([]byte("other content"), name),
		"/download/v3.0.0/": line(archive.Bytes(), "other.tar.gz"),
	} {
		mux.HandleFunc(release+name, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive.Bytes()) })
		mux.HandleFunc(release+"checksums.txt", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, checksums) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestInstall(t *testing.T) {
	releases := serveReleases(t)
	checkout := t.TempDir()
	check(t, os.MkdirAll(filepath.Join(checkout, "cmd/scalesim"), 0o755))
	check(t, os.WriteFile(filepath.Join(checkout, "go.mod"), []byte("module standin\n"), 0o644))
	check(t, os.WriteFile(filepath.Join(checkout, "cmd/scalesim/main.go"), []byte(`package main; func main() { print("<version>") }`), 0o644))

	for input, refusal := range map[string]string{
		"INPUT_VERSION=latest":     "",
		"INPUT_VERSION=1.0.0":      "",
		"ACTION_REF=v1":            "",
		"INPUT_PATH=stand-in":      "",
		"INPUT_PATH=" + checkout:   "",
		"ACTION_REF=v2.0.0":        "but the release lists",
		"INPUT_VERSION=v3.0.0":     "does not list",
		"INPUT_VERSION=v4.0.0":     "cannot download",
		"INPUT_VERSION=../x\n::a:": "version ../x ::a: is not latest",
		"INPUT_PATH=absent":        "neither a binary nor a folder",
		"INPUT_PATH=.":             "not a checkout",
	} {
		cmd, outputs := step(t, "action-install.sh", "INPUT_RELEASES_URL="+releases, input)
		log, err := cmd.CombinedOutput()
		ran := bytes.Contains(log, []byte("<version>"))
		if refusal == "" && (err != nil || !ran || !strings.HasPrefix(outputs(), "binary="+cmd.Dir)) ||
			refusal != "" && (err == nil || ran || outputs() != "" || !bytes.Contains(log, []byte(refusal))) {
			t.Errorf("%q: error %v, outputs %q, log:\n%s", input, err, outputs(), log)
		}
	}
}

func TestABranchOrACommitIsBuiltFromSource(t *testing.T) {
	tools := t.TempDir()
	// This plays "go build -o FILE".
	check(t, os.WriteFile(filepath.Join(tools, "go"), []byte("#!/bin/sh\ncp \"$RUNNER_TEMP/stand-in\" \"$3\"\n"), 0o755))
	noReleases := httptest.NewServer(http.NotFoundHandler())
	defer noReleases.Close()
	for _, ref := range []string{"main", "4a29886", ""} {
		cmd, outputs := step(t, "action-install.sh", "INPUT_RELEASES_URL="+noReleases.URL, "ACTION_REF="+ref, "PATH="+tools+":"+os.Getenv("PATH"))
		if log, err := cmd.CombinedOutput(); err != nil || outputs() == "" {
			t.Errorf("at %q: error %v, log:\n%s", ref, err, log)
		}
	}
}

func TestRunPassesInputsAsTextAndTheExitCodeOn(t *testing.T) {
	cmd, outputs := step(t, "action-run.sh", "EXIT=3", "INPUT_SCENARIO=-my $(id).yaml", "INPUT_OUT=a b",
		"INPUT_SET=a=1\r\n\n  b=x; `id` \\n \"*\"\n", "INPUT_ARGS=--repeat\n5")
	log, _ := cmd.CombinedOutput()
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	want := "<run><--out=a b><--set=a=1><--set=b=x; `id` \\n \"*\"><--repeat><5><--><-my $(id).yaml>"
	token := strings.TrimPrefix(lines[0], "::stop-commands::")
	if len(lines) != 3 || lines[1] != want || lines[2] != "::"+token+"::" || cmd.ProcessState.ExitCode() != 3 || outputs() != "exit-code=3\n" {
		t.Errorf("%v, outputs %q, log:\n%s", cmd.ProcessState, outputs(), log)
	}
}

func TestAnAuditTakesThePlaceOfAScenario(t *testing.T) {
	audit := []string{"INPUT_BINARY=a=bin/a\nb=bin/b", "INPUT_MANIFESTS=my chart", "INPUT_SAMPLE=-s.yaml", "INPUT_SET=x=1"}
	cmd, _ := step(t, "action-run.sh", audit...)
	want := "<audit><--out=scalesim-results><--binary=a=bin/a><--binary=b=bin/b><--filename=my chart><--sample=-s.yaml><--set=x=1>\n"
	if log, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(log), want) {
		t.Errorf("error %v, log:\n%s", err, log)
	}
	cmd, _ = step(t, "action-run.sh", append(audit, "INPUT_SCENARIO=smoke")...)
	if log, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 {
		t.Errorf("with both: %v: %s", cmd.ProcessState, log)
	}
}

func TestNamespacesAreAllowedOnlyOnGitHubsRunners(t *testing.T) {
	tools := t.TempDir()
	check(t, os.WriteFile(filepath.Join(tools, "sudo"), []byte(standIn), 0o755))
	check(t, os.WriteFile(filepath.Join(tools, "sysctl"), []byte("#!/bin/sh\n[ -n \"$RESTRICTED\" ] && echo \"$RESTRICTED\"\n"), 0o755))
	const asked = "<-n><sysctl><-w><kernel.apparmor_restrict_unprivileged_userns=0>"
	for env, want := range map[string]string{
		"RUNNER_ENVIRONMENT=github-hosted RESTRICTED=1":        asked,
		"RUNNER_ENVIRONMENT=github-hosted RESTRICTED=1 EXIT=1": asked + "scalesim action: cannot allow namespaces\n",
		"RUNNER_ENVIRONMENT=github-hosted RESTRICTED=0":        "",
		"RUNNER_ENVIRONMENT=github-hosted RESTRICTED=":         "",
		"RUNNER_ENVIRONMENT=self-hosted RESTRICTED=1":          "",
	} {
		cmd, _ := step(t, "action-namespaces.sh", append(strings.Fields(env), "PATH="+tools+":"+os.Getenv("PATH"))...)
		if log, err := cmd.CombinedOutput(); err != nil || string(log) != want {
			t.Errorf("%s: error %v, log %q", env, err, log)
		}
	}
}

func TestRunNeedsAScenario(t *testing.T) {
	cmd, _ := step(t, "action-run.sh")
	if log, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !bytes.Contains(log, []byte("scenario input is required")) {
		t.Errorf("%v: %s", cmd.ProcessState, log)
	}
}

func TestCancelledRunWaitsForCleanup(t *testing.T) {
	cmd, outputs := step(t, "action-run.sh", "INPUT_SCENARIO=smoke", "AWAIT_SIGNAL=1")
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	var log []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		log = append(log, lines.Text())
		if lines.Text() == "waiting" {
			check(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	if err := cmd.Wait(); outputs() != "exit-code=130\n" || len(log) < 4 || log[3] != "cleaned up" {
		t.Errorf("%v, outputs %q, log %q", err, outputs(), log)
	}
}
