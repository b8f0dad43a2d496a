package scenario

import (
	"math"
	"math/big"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Factor multiplies a count.
type Factor float64

const maxFactor = 1_000_000

func (f *Factor) parse(node *input.Node) error {
	value, isNumber := node.Value.(float64)
	if whole, isWhole := node.Value.(int64); isWhole {
		value, isNumber = float64(whole), true
	}
	if !isNumber || value < 0 || value > maxFactor || math.IsNaN(value) {
		return mustBe("a number from 0 to 1000000, such as 1.5", node)
	}
	*f = Factor(value)
	return nil
}

// Of rounds up. It takes the factor as a decimal of twelve digits, so that 1.1
// of 10 is 11, although the nearest binary fraction is a little over 1.1.
func (f Factor) Of(n int64) int64 {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(f), 'e', 11, 64)) // a factor is finite
	exact.Mul(exact, big.NewRat(n, 1))
	whole, rest := new(big.Int).QuoRem(exact.Num(), exact.Denom(), new(big.Int))
	return whole.Int64() + int64(rest.Sign())
}

// Quantities are amounts of resources, by name.
type Quantities map[string]quantity

// List gives them as Kubernetes has them.
func (q Quantities) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range q {
		list[corev1.ResourceName(name)] = amount.value
	}
	return list
}
