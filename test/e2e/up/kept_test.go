package up

import (
	"regexp"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestAKeptRunInTheWayIsNamedWithItsRemoval(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "up", "--nodes", "1", "--pods", "0")
	args := []string{"run", "--name", "default", e2e.Scenario(t,
		"steps: [{name: note, apply: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}}}]")}
	user.Run(t, 0, append(args, "--keep")...)
	blocked := user.Run(t, 2, args...).Says("a run that was kept").Text()
	removal := regexp.MustCompile("`scalesim (down [^`]*)`").FindStringSubmatch(blocked)
	if removal == nil || strings.Contains(blocked, "under way") {
		t.Fatal(blocked)
	}
	user.Run(t, 0, strings.Fields(removal[1])...)
	user.Run(t, 0, args...)
	user.Run(t, 0, "status").Says("1 of 1 Ready")
}
