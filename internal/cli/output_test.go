package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/scalesim/scalesim/internal/text/atomicfile"
)

func inFolderWith(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	t.Setenv("SCALESIM_HOME", "home")
	for name, content := range files {
		if err := atomicfile.Write(name, []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDashOIsAFormatEverywhere(t *testing.T) {
	const passed = `{"schemaVersion": 1, "scenario": "s", "verdict": "passed", "steps": [{"name": "a", "verdict": "passed", "seconds": 1}]}`
	inFolderWith(t, map[string]string{"base/result.json": passed, "base/report.html": "", "head #1/result.json": passed})
	for _, test := range []struct {
		line, says, file string
		code             int
	}{
		{line: "report base -o json", says: `"scenario": "s"`},
		{line: "report . -o json", says: `"runs": [`},
		{line: "compare base head+#1 -o json", says: `"outcome": "no regression"`},
		{line: "list -o json", says: "[]"},
		{line: "version -o json", says: `"kubernetes":`},
		{line: "report base -o markdown", says: "## "},
		{line: "report base --format markdown", says: "## "},
		{line: "report base --out a.json", file: "a.json", says: `"scenario": "s"`},
		{line: "report base --output b.html", file: "b.html", says: "<html"},
		{line: "report base --format junit --output c", file: "c", says: "<testsuite"},
		{line: "compare base head+#1 --out pages/d.html", file: "pages/d.html", says: `href="../base/report.html"`},
		{line: "compare base head+#1 -o html", says: `href="head%20%231/result.json"`},
		{line: "report base -o yaml", says: "--out names a file", code: exitBadInput},
		{line: "report base -o json --format html", says: "give one of them", code: exitBadInput},
		{line: "run smoke -o results", says: "must be one of", code: exitBadInput},
	} {
		var out, errs strings.Builder
		args := strings.Fields(test.line)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "+", " ")
		}
		code := Main(args, Streams{Out: &out, Err: &errs})
		got := out.String() + errs.String()
		if test.file != "" {
			content, _ := os.ReadFile(test.file)
			got = string(content)
		}
		if code != test.code || !strings.Contains(got, test.says) || strings.HasSuffix(test.line, "-o json") && !json.Valid([]byte(out.String())) {
			t.Errorf("%s: exit %d, want %d and %q:\n%s", test.line, code, test.code, test.says, got)
		}
	}
	if stray, _ := filepath.Glob("[jym]*"); stray != nil {
		t.Errorf("a format became a file: %v", stray)
	}
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		if flag := command.Flags().ShorthandLookup("o"); flag != nil && !strings.HasPrefix(flag.Usage, "the format: text") {
			t.Errorf("-o of %s is %q", command.Name(), flag.Usage)
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit((&app{progress: &progress{}}).rootCommand())
}

func TestNoLibrarysFlagLeaks(t *testing.T) {
	pflag.Bool("from-a-library", false, "")
	var version, help strings.Builder
	Main([]string{"up", "--help"}, Streams{Out: &help})
	if code := Main([]string{"--version"}, Streams{Out: &version}); code != exitPassed || version.String() != currentVersions().String() {
		t.Errorf("exit %d: %s", code, &version)
	}
	if !strings.Contains(help.String(), "--quiet") || strings.Contains(help.String(), "from-a-library") {
		t.Error(&help)
	}
}

func TestBadInputToTheLocalClusterMakesNoState(t *testing.T) {
	const head = "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: lab}\n"
	inFolderWith(t, map[string]string{
		"pools.yaml": head + "nodes: [{name: a, count: 1}]", "typo.yaml": head + "node: []", "old.yaml": head + "cluster: {kubernetesVersion: '1.20'}",
		"open.yaml":  head + "cluster: {flags: {kube-apiserver: {anonymous-auth: 'true'}}}",
		"loud.yaml":  head + "cluster: {flags: {kube-scheduler: {v: '4'}}}",
		"rules.yaml": "apiVersion: scalesim/v1\nkind: StateRules\nmetadata: {name: r}",
	})
	for line, says := range map[string]string{
		"up --config typo.yaml":                 "typo.yaml:4",
		"up --config open.yaml":                 "open.yaml:4",
		"up --config old.yaml":                  "must be one of",
		"up --config loud.yaml --profile turbo": "acts on a whole process",
		"up --config pools.yaml --nodes 3":      "leave out one",
		"up --config pools.yaml --set x=1":      "no such parameter",
		"up --config=":                          "--config is empty",
		"up -f pools.yaml":                      "`scalesim up --config`",
		"up -f rules.yaml":                      "give them to --rules",
		"down --all --name a":                   "none of the others",
		"stop --context a":                      "unknown flag",
		"snapshot":                              "save or restore",
		"snapshot restore pools.yaml":           "not a scalesim snapshot",
		"snapshot restore nothing":              "no such file",
	} {
		var out strings.Builder
		if code := Main(strings.Fields(line), Streams{Out: &out, Err: &out}); code != exitBadInput || !strings.Contains(out.String(), says) {
			t.Errorf("%s: exit %d, want %q:\n%s", line, code, says, &out)
		}
	}
	if state, _ := filepath.Glob("home/clusters/*"); state != nil {
		t.Errorf("left: %v", state)
	}
}

func TestFollowingAQuietLogEndsWithItsReader(t *testing.T) {
	inFolderWith(t, map[string]string{"home/clusters/default/cluster.json": `{"formatVersion": 1, "name": "default"}`, "home/clusters/default/logs/etcd.log": "one line\n"})
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	code := make(chan int)
	go func() {
		code <- Main([]string{"logs", "-f", "etcd", "--timeout=1m"}, Streams{Out: writer, Err: io.Discard})
	}()
	line, err := bufio.NewReader(reader).ReadString('\n')
	if err := errors.Join(err, reader.Close()); err != nil || line != "one line\n" {
		t.Errorf("got %q, %v", line, err)
	}
	if got := <-code; got != exitPassed {
		t.Errorf("exit %d", got)
	}
}
