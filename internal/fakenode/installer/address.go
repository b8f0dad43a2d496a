package installer

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
)

// Addresses come from 240.0.0.0/4, which is reserved and so unlikely to hold a
// real host. Each claim's slot has a /14 of 240.0.0.0/8 for nodes, and each
// controller one /12 block of the rest for pods. KWOK counts on past the end
// of a range, so the blocks are far wider than one controller can fill.
// From 248.0.0.0 on, addresses are given by manifests.UniqueAddresses.
const (
	firstNodeAddress = 240 << 24
	slotBits         = 18
	slots            = 64

	firstPodAddress = 241 << 24
	blockBits       = 20
	blocks          = 112
	// storedBlocks bounds the blocks that a record may name.
	storedBlocks = 224

	// MaxNodes is the most nodes that one owner has addresses for.
	MaxNodes = 1<<slotBits - 1 - MaxShards
)

func address(n int, offset uint32) netip.Addr {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], offset+uint32(n))
	return netip.AddrFrom4(raw)
}

func nodeIP(slot, index int) string {
	return address(slot<<slotBits+index+1, firstNodeAddress).String()
}

func podCIDR(block int) string {
	return netip.PrefixFrom(address(block<<blockBits, firstPodAddress), 32-blockBits).String()
}

// allocateBlocks picks n blocks that are not in use. Retired blocks, given
// oldest first, may still hold an earlier controller's pods and come last.
func allocateBlocks(n int, inUse, retired []int) ([]int, error) {
	var free []int
	for block := range blocks {
		if !slices.Contains(retired, block) {
			free = append(free, block)
		}
	}
	free = slices.DeleteFunc(append(free, retired...), func(block int) bool { return block >= blocks || slices.Contains(inUse, block) })
	if len(free) < n {
		return nil, errors.New("no pod address range is free: wait for another run to end, or use fewer shards")
	}
	return slices.Clone(free[:n]), nil
}
