package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/text"
)

// otherUser describes the owner of an object that is in a plan's way, with the
// command that removes that owner and no other.
func (s *session) otherUser(ctx context.Context, owner string) string {
	const advice = "%s: give yours another name, or remove all of that with `%s`"
	plane := s.controlPlane()
	if plane != nil && owner == plane.Owner {
		return fmt.Sprintf(advice, fmt.Sprintf("cluster %q", plane.Name), Target{Name: plane.Name}.Command("down"))
	}
	other := Target{Name: strings.TrimPrefix(owner, "up-"), Flags: s.Flags}
	if plane != nil {
		// Without it, --name would mean an embedded cluster of that name.
		other.Flags = "--kubeconfig " + text.ShellQuote(plane.Kubeconfig())
	}
	if controlplane.CheckName(other.Name) != nil || ownerOf(controlplane.Ref{Name: other.Name, Server: s.client.Config.Host}) != owner {
		return fmt.Sprintf("%q, another user of scalesim: give yours another name", owner)
	}
	if !strings.HasPrefix(owner, cluster.RunPrefix) {
		return fmt.Sprintf(advice, "the `up` named "+other.Name, other.Command("down"))
	}
	status, err := installer.Inspect(ctx, s.client)
	if err != nil {
		return owner + ", another run: give yours another name"
	}
	if slices.ContainsFunc(status.Users, func(u installer.User) bool { return u.Owner == owner && u.Transient && !u.Expired }) {
		return owner + ", a run that is under way: wait for it to end, or give yours another name"
	}
	return fmt.Sprintf(advice, owner+", a run that was kept or could not be cleaned up", other.Command("down"))
}
