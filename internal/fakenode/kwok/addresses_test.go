package kwok

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestAddressPoolStaysUniqueAndInRange(t *testing.T) {
	for cidr, size := range map[string]int{"10.0.0.9/29": 6, "255.255.255.252/30": 2, "fd00::/124": 14} {
		pool, err := newAddressPool(cidr)
		if err != nil {
			t.Fatal(err)
		}
		pool.hold(netip.MustParseAddr("192.0.2.1")) // Outside the range, so it takes no room.
		random := rand.New(rand.NewPCG(1, 2))
		var held []netip.Addr
		for range 1000 {
			if len(held) > 0 && random.IntN(3) == 0 {
				i := random.IntN(len(held))
				pool.release(held[i])
				held = slices.Delete(held, i, i+1)
				continue
			}
			addr, err := pool.next()
			if (err != nil) != (len(held) == size) {
				t.Fatalf("%s: with %d held, the error is %v", cidr, len(held), err)
			}
			if err != nil {
				continue
			}
			if prefix := netip.MustParsePrefix(cidr).Masked(); slices.Contains(held, addr) || !prefix.Contains(addr) || addr == prefix.Addr() {
				t.Fatalf("%s: got %s while %v are held", cidr, addr, held)
			}
			pool.hold(addr)
			held = append(held, addr)
		}
	}
}

func TestLeaseWorkersGrowWithTheFleet(t *testing.T) {
	for nodes, want := range map[int]int{0: 32, 1000: 32, 5000: 125, 100_000: 1024} {
		if got := leaseWorkers(nodes, 40); got != want {
			t.Errorf("%d nodes get %d workers, want %d", nodes, got, want)
		}
	}
}
