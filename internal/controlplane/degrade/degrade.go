// Package degrade asks the embedded API server to be slow, failing or stale for one user.
package degrade

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Path is the API server's endpoint. A POST of Conditions is answered with a
// number, and then stays open: they hold only while it does, so they cannot outlive
// a client that is killed. A DELETE with that number as its id ends them, and says what they hit.
const Path = "/scalesim/degrade"

// Conditions are what one user's requests meet.
type Conditions struct {
	User            string        `json:"user"`
	Seed            uint64        `json:"seed"`
	Latency         time.Duration `json:"latency"`
	WatchDelay      time.Duration `json:"watchDelay"`
	ErrorPercent    float64       `json:"errorPercent"`
	ConflictPercent float64       `json:"conflictPercent"`
}

// endTimeout bounds the request that ends conditions. They end without it too.
const endTimeout = 20 * time.Second

// Impose returns once the conditions hold. They last until end is called, which
// it must be, whether or not ctx has ended.
func Impose(ctx context.Context, client *kube.Client, conditions Conditions) (end func() (result.Degraded, error), err error) {
	body, err := json.Marshal(conditions)
	if err != nil {
		return nil, err
	}
	holding, release := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, release)()
	server := client.Typed.Discovery().RESTClient()
	var id int
	stream, err := server.Post().AbsPath(Path).Body(body).Stream(holding)
	if err == nil {
		err = json.NewDecoder(stream).Decode(&id)
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("degrade the API server: %w", err)
	}
	return func() (hits result.Degraded, err error) {
		defer release()
		defer stream.Close()
		ctx, cancel := context.WithTimeout(holding, endTimeout)
		defer cancel()
		answer, err := server.Delete().AbsPath(Path).Param("id", fmt.Sprint(id)).DoRaw(ctx)
		if err != nil {
			return hits, fmt.Errorf("the API server may not have stayed degraded for the whole step: %w", err)
		}
		err = json.Unmarshal(answer, &hits)
		return hits, err
	}, nil
}
