package installer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
)

// InProcess is a LocalControllers whose controllers are goroutines.
type InProcess struct {
	lifetime context.Context
	config   *rest.Config
	failed   func(error)

	mu      sync.Mutex
	started []goroutine
}

type goroutine struct {
	config kwok.Config
	cancel func()
	done   chan struct{}
}

// NewInProcess returns controllers that end with lifetime. One that fails
// calls failed.
func NewInProcess(lifetime context.Context, config *rest.Config, failed func(error)) *InProcess {
	return &InProcess{lifetime: lifetime, config: config, failed: failed}
}

// Running implements LocalControllers.
func (p *InProcess) Running() []kwok.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	var running []kwok.Config
	for _, g := range p.started {
		select {
		case <-g.done:
		default:
			running = append(running, g.config)
		}
	}
	return running
}

// Start implements LocalControllers.
func (p *InProcess) Start(_ context.Context, c kwok.Config) error {
	ctx, cancel := context.WithCancel(p.lifetime)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		if err := kwok.Run(ctx, p.config, c); err != nil && ctx.Err() == nil {
			p.failed(fmt.Errorf("the local controller %s ended: %w", c.Name, err))
		}
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = slices.DeleteFunc(p.started, func(g goroutine) bool { return g.config.Name == c.Name })
	p.started = append(p.started, goroutine{c, cancel, done})
	return nil
}

// Stop implements LocalControllers.
func (p *InProcess) Stop(ctx context.Context, name string) error {
	p.mu.Lock()
	started := slices.Clone(p.started)
	p.mu.Unlock()
	for _, g := range started {
		if g.config.Name != name {
			continue
		}
		g.cancel()
		select {
		case <-g.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
