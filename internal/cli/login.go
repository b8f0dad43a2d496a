package cli

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// loginCommand is the credential plugin that scalesim's copy of a kubeconfig names.
func (a *app) loginCommand() *cobra.Command {
	return &cobra.Command{
		Use: controlplane.LoginCommand + " KUBECONFIG USER ISSUER", Hidden: true, Args: cobra.ExactArgs(3),
		RunE: a.do(func(ctx context.Context, args []string) error {
			a.beginChanges() // a token that is refreshed must be stored
			credential, err := controlplane.Login(ctx, args[0], args[1], args[2])
			if err != nil {
				return err
			}
			return json.NewEncoder(a.Out).Encode(credential)
		}),
	}
}
