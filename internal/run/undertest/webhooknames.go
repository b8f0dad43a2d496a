package undertest

// AdmissionWebhooks names those of its manifests that the process answers.
func (p *Process) AdmissionWebhooks() (names []string) {
	for _, h := range p.install.served {
		if h.kind == admissionHook {
			names = append(names, h.name)
		}
	}
	return names
}
