// Package sealed holds what a result.Check is made of. Only the packages under
// verdict can import it, so nothing that acts or reports can make a check.
package sealed

// Check is the content of a result.Check, and its stored form.
type Check struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Want    string `json:"want"`
	Got     string `json:"got"`
	Verdict string `json:"verdict"`
	Saw     *int   `json:"saw,omitempty"`

	_ struct{} // so that no look-alike of another package is assignable to it
}
