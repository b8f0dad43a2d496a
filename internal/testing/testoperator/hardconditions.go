package main

// The faults in this file do no harm until the API server is stale or the process crashes.

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// poll makes the stale-cache fault see Widgets on time however late its watches
// are. So a test can hold events back for good, and need not win a race.
func (c *controller) poll(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		list, err := c.dynamic.Resource(widgets).List(ctx, metav1.ListOptions{})
		for i := 0; err == nil && i < len(list.Items); i++ {
			c.queue.Add(cache.MetaObjectToName(&list.Items[i]))
		}
	}, 200*time.Millisecond)
}

type generation struct {
	widget types.UID
	number int64
}

// childByCache names a Widget's Deployment for the stale-cache fault. Each time
// that the spec changes, it trusts its cache on whether there is one.
func (c *controller) childByCache(w *widget) string {
	key := generation{w.UID, w.Generation}
	if c.children[key] == "" {
		c.children[key] = w.Name + "-" + rand.String(5)
		for _, cached := range c.deployments.GetStore().List() {
			if deployment := cached.(*appsv1.Deployment); metav1.IsControlledBy(deployment, w) {
				c.children[key] = deployment.Name
			}
		}
	}
	return c.children[key]
}

// todo holds the Widgets that the lost-work fault has begun on, and so will go on with.
// It is in memory, and is saved only by an orderly shutdown.
type todo struct {
	mu      sync.Mutex
	widgets map[types.UID]bool
}

func todoFile() string { return os.Getenv("TODO_FILE") }

func (t *todo) load() error {
	t.widgets = map[types.UID]bool{}
	data, err := os.ReadFile(todoFile())
	if err != nil {
		return ignore(err, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })
	}
	return json.Unmarshal(data, &t.widgets)
}

func (t *todo) save() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	data, err := json.Marshal(t.widgets)
	return errors.Join(err, os.WriteFile(todoFile(), data, 0o600))
}

// has adds a Widget that no operator has begun on, which its finalizer tells.
func (t *todo) has(w *widget) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.widgets[w.UID] = t.widgets[w.UID] || len(w.Finalizers) == 0
	return t.widgets[w.UID]
}
