package kwok

import (
	"fmt"
	"math"
	"net/netip"
)

// addressPool hands out the addresses of one range in turn, so a released one
// rests as long as possible. It is not safe for concurrent use.
type addressPool struct {
	prefix netip.Prefix
	// size leaves out the first and the last address of the range.
	size int
	last netip.Addr
	// holders counts pods, since another controller may have given an address twice.
	holders map[netip.Addr]int32
}

func newAddressPool(cidr string) (*addressPool, error) {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return nil, fmt.Errorf("pod CIDR: %w", err)
	}
	prefix = prefix.Masked()
	hostBits := prefix.Addr().BitLen() - prefix.Bits()
	if hostBits < 2 {
		return nil, fmt.Errorf("pod CIDR %s has no room for pods", cidr)
	}
	size := math.MaxInt32
	if hostBits < 31 {
		size = 1<<hostBits - 2
	}
	return &addressPool{prefix: prefix, size: size, last: prefix.Addr(), holders: map[netip.Addr]int32{}}, nil
}

func (p *addressPool) usable(addr netip.Addr) bool {
	return p.prefix.Contains(addr.Prev()) && p.prefix.Contains(addr.Next())
}

func (p *addressPool) full() bool { return len(p.holders) >= p.size }

// next returns a free address without holding it.
func (p *addressPool) next() (netip.Addr, error) {
	if p.full() {
		return netip.Addr{}, fmt.Errorf("all %d addresses of pod CIDR %s are taken", p.size, p.prefix)
	}
	for {
		p.last = p.last.Next()
		if !p.usable(p.last) {
			p.last = p.prefix.Addr().Next()
		}
		if p.holders[p.last] == 0 {
			return p.last, nil
		}
	}
}

func (p *addressPool) hold(addr netip.Addr) {
	if p.usable(addr) {
		p.holders[addr]++
	}
}

func (p *addressPool) release(addr netip.Addr) {
	if p.holders[addr] > 1 {
		p.holders[addr]--
	} else {
		delete(p.holders, addr)
	}
}
