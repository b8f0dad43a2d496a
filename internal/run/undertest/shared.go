package undertest

import (
	"slices"

	"github.com/scalesim/scalesim/internal/scenario"
)

// SharesAccount names another process that the API server cannot tell from the named one, if there is one.
func SharesAccount(specs []scenario.Process, name string) (other string) {
	accounts := make([]string, len(specs))
	for i, spec := range specs {
		if install, err := readInstallation(spec, ""); err == nil { // Check reports the error
			accounts[i] = install.account.String()
		}
	}
	own := accounts[slices.IndexFunc(specs, func(spec scenario.Process) bool { return spec.Name == name })]
	for i, spec := range specs {
		if own != "" && accounts[i] == own && spec.Name != name {
			return spec.Name
		}
	}
	return ""
}
