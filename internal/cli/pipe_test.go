package cli

import (
	"os"
	"strings"
	"testing"
)

func TestClosedPipeKeepsTheExitCode(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	if err := reader.Close(); err != nil {
		t.Fatal(err)
	}
	const sample = "../verdict/result/testdata/v1.json"
	for _, line := range []string{
		"version", "--help", "scenarios", "schema", "manifests kwok", "validate smoke", "report " + sample, "compare " + sample + " " + sample,
	} {
		var read, problems strings.Builder
		want := Main(strings.Fields(line), Streams{Out: &read, Err: &read})
		if got := Main(strings.Fields(line), Streams{Out: writer, Err: &problems}); got != want || problems.Len() > 0 {
			t.Errorf("%s: exit %d, want %d\n%s", line, got, want, &problems)
		}
	}
}
