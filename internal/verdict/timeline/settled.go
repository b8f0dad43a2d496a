package timeline

import "github.com/scalesim/scalesim/internal/verdict/result"

// Settled is how the cluster stood when a settle step stopped waiting.
type Settled struct{ result.Settled }

// Count leaves out what scalesim applied, and what the garbage collector has yet to remove.
func (objects Inventory) Count() *result.Inventory {
	counted := &result.Inventory{Kinds: map[string]int{}, Finalizers: map[string]int{}}
	for _, object := range objects {
		switch {
		case object.Deleting:
			for _, finalizer := range object.Finalizers {
				counted.Finalizers[finalizer]++
			}
		case !object.Expected && !object.History && objects.keeps(object, maxOwnerDepth):
			counted.Kinds[object.Kind]++
		}
	}
	return counted
}

// maxOwnerDepth ends a cycle of owners.
const maxOwnerDepth = 8

// keeps reports whether an object has no owner, or one that stays.
func (objects Inventory) keeps(object Item, depth int) bool {
	for _, uid := range object.Owners {
		if owner, exists := objects[uid]; exists && !owner.Deleting && (depth == 0 || objects.keeps(owner, depth-1)) {
			return true
		}
	}
	return len(object.Owners) == 0
}
