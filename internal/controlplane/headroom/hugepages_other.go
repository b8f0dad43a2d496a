//go:build !linux

package headroom

// UseHugePages does nothing outside Linux.
func UseHugePages() {}
