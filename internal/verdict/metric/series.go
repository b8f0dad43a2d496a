package metric

// Thinned keeps evenly spaced items from a stream of any length, and its last.
type Thinned[T any] struct {
	kept    []T
	last    T
	offered int
	// stride is the spacing of kept, less one.
	stride int
}

const maxKept = 600

// Add offers the next item.
func (t *Thinned[T]) Add(item T) {
	if t.offered%(t.stride+1) == 0 {
		t.kept = append(t.kept, item)
	}
	t.last = item
	t.offered++
	if len(t.kept) > maxKept {
		for i := range len(t.kept)/2 + 1 {
			t.kept[i] = t.kept[2*i]
		}
		t.kept, t.stride = t.kept[:len(t.kept)/2+1], 2*t.stride+1
	}
}

// Items returns what was kept, in order.
func (t *Thinned[T]) Items() []T {
	items := append([]T(nil), t.kept...)
	if t.offered > 0 && (t.offered-1)%(t.stride+1) != 0 {
		items = append(items, t.last)
	}
	return items
}
