package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func TestACRDThatARestartLeftHalfEstablishedIsNudged(t *testing.T) {
	var changed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		changed.CompareAndSwap(false, r.Method == http.MethodPatch)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","status":{"conditions":[`+
			`{"type":"NamesAccepted","status":"True"},{"type":"Established","status":%q}]}}`, map[bool]string{true: "True", false: "False"}[changed.Load()])
	}))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := client.AwaitCRD(ctx, "widgets.example.com"); err != nil {
		t.Fatal(err)
	}
}
