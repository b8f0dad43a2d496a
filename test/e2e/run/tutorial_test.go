package run

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

// The YAML blocks add up to one file, and each command must print the lines that follow it.
func TestTheTutorialsStepsWork(t *testing.T) {
	t.Parallel()
	page := string(e2e.Must(os.ReadFile("../../../docs/tutorial.md"))(t))
	file, commands := "", 0
	for _, block := range regexp.MustCompile("(?s)```(yaml|console)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if block[1] == "yaml" {
			file += block[2]
			continue
		}
		for _, session := range strings.Split(block[2], "$ scalesim ")[1:] {
			commands++
			lines, path := strings.Split(strings.TrimSpace(session), "\n"), e2e.File(t, "shop.yaml", file)
			t.Run(lines[0], func(t *testing.T) {
				t.Parallel()
				args, code := strings.Fields(lines[0]), 0
				args[1] = path
				if slices.Contains(lines, "FAILED") {
					code = 1
				}
				e2e.NewUser(t).Run(t, code, args...).Says(lines[1:]...)
			})
		}
	}
	e2e.Equal(t, "commands", commands, 5)
}
