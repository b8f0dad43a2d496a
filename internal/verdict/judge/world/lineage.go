package world

// EachOwner visits the objects above the pod, from its own owner up.
func (p *Pod) EachOwner(visit func(*Object)) {
	for above := p.owner; above != nil; above = above.parent {
		visit(above)
	}
}
