package server

import (
	"context"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apiserver/pkg/server"
	rbac "k8s.io/kubernetes/pkg/registry/rbac/rest"
	scheduling "k8s.io/kubernetes/pkg/registry/scheduling/rest"
)

// startDefaultsEarly runs upstream's hooks that write the default roles and priority classes, each of
// which sleeps a second first. In a host that second can pass while the server is put together,
// because a request waits for its handler. Call the result once the server exists.
func startDefaultsEarly(ctx context.Context, config *server.Config) (holdReadiness func(*server.GenericAPIServer) error) {
	_, roles, _ := rbac.RESTStorageProvider{}.PostStartHook() // it has no error to return
	started := map[string]server.PostStartHookFunc{}
	for _, hook := range []struct {
		group, name string
		run         server.PostStartHookFunc
	}{{rbacv1.GroupName, rbac.PostStartHookName, roles}, {schedulingv1.GroupName, scheduling.PostStartHookName, scheduling.AddSystemPriorityClasses()}} {
		if !config.MergedResourceConfig.AnyResourceForGroupEnabled(hook.group) {
			continue
		}
		early := sync.OnceValue(func() error {
			return hook.run(server.PostStartHookContext{Context: ctx, LoopbackClientConfig: config.LoopbackClientConfig})
		})
		go early() //nolint:errcheck // the hook below gets the error
		config.DisabledPostStartHooks.Insert(hook.name)
		started[hook.name] = func(hookContext server.PostStartHookContext) error {
			if early() == nil {
				return nil
			}
			return hook.run(hookContext) // on a slow machine, its time can run out before the server serves
		}
	}
	return func(apiServer *server.GenericAPIServer) error {
		for name, hook := range started {
			config.DisabledPostStartHooks.Delete(name)
			if err := apiServer.AddPostStartHook(name, hook); err != nil {
				return err
			}
		}
		return nil
	}
}
