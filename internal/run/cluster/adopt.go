package cluster

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// firstAdoptedSlot is in the middle of an owner's addresses, where no pool grows to.
const firstAdoptedSlot = 1 << 17

// adoption keeps track of the nodes that come from the user's input.
type adoption struct {
	mu sync.Mutex
	// known and addresses include the nodes of an earlier up.
	known, addresses map[string]bool
	made             int
	// byStep names the nodes that each step has yet to wait for.
	byStep map[string][]string
}

// adoptNode turns a Node of the input into a fake one, in place.
func (c *Cluster) adoptNode(ctx context.Context, object input.Object, step string) error {
	var given corev1.Node
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &given); err != nil {
		return outcome.BadInput("%s: %w", object.Source, err)
	}
	a := &c.adoption
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.known == nil {
		if err := c.recallAdopted(ctx); err != nil {
			return Blame(ctx, object.Source, err)
		}
	}
	for a.addresses[c.Slots.NodeIP(firstAdoptedSlot+a.made)] {
		a.made++
	}
	ip := c.Slots.NodeIP(firstAdoptedSlot + a.made)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c.Fleet.Adopt(&given, ip, c.Slots.NodeLabels(a.made)))
	if err != nil {
		return err
	}
	if !a.known[given.Name] {
		c.observer.Append(0, timeline.NodeAdopted{Name: given.Name})
	}
	a.known[given.Name], a.addresses[ip], a.byStep[step] = true, true, append(a.byStep[step], given.Name)
	object.Object = content
	return nil
}

func (c *Cluster) recallAdopted(ctx context.Context) error {
	nodes, err := kube.List(ctx, c.Client.Typed.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: names.Owner + "=" + c.Fleet.Owner + ",!" + names.Pool})
	if err != nil {
		return err
	}
	a := &c.adoption
	a.known, a.addresses, a.byStep = map[string]bool{}, map[string]bool{}, map[string][]string{}
	for _, node := range nodes.Items {
		a.known[node.Name] = true
		for _, address := range node.Status.Addresses {
			a.addresses[address.Address] = true
		}
	}
	return nil
}

// TakeAdopted names the Nodes that a step has applied since it last asked.
func (c *Cluster) TakeAdopted(step string) []string {
	a := &c.adoption
	a.mu.Lock()
	defer a.mu.Unlock()
	defer delete(a.byStep, step)
	return a.byStep[step]
}
