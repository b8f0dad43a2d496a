package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// retryWindow is how long a server may keep failing before the failure is final.
const retryWindow = 20 * time.Second

// Retry calls request until it succeeds or fails for a lasting reason. A
// request whose answer was lost may have taken effect, so it must be safe to repeat.
func Retry(ctx context.Context, request func() error) error {
	return RetryWhile(ctx, retryWindow, Transient, request)
}

// RetryConflicts is Retry for a read followed by a write, which it also repeats
// when somebody else has written between the two.
func RetryConflicts(ctx context.Context, request func() error) error {
	return RetryWhile(ctx, retryWindow, func(err error) bool { return apierrors.IsConflict(err) || Transient(err) }, request)
}

// RetryWhile calls request, with a growing pause, while its error is one that
// retry accepts and the window has not passed. A window of 0 never passes.
// If ctx ends first, the error wraps both its cause and the last failure.
func RetryWhile(ctx context.Context, window time.Duration, retry func(error) bool, request func() error) error {
	var firstFailure time.Time
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		err := request()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			if last == nil {
				firstFailure = time.Now()
			}
			if !retry(err) || (window > 0 && time.Since(firstFailure) > window) {
				return err
			}
			last = err
		}
		if cause := Sleep(ctx, pause); cause != nil {
			if last == nil {
				return cause
			}
			return fmt.Errorf("%w: %w", cause, last)
		}
	}
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return context.Cause(ctx)
}

// NotDialled begins the embedded API server's refusal to reach a made-up address.
const NotDialled = "scalesim did not dial"

// Transient reports whether the same request may succeed a moment later.
func Transient(err error) bool {
	switch {
	case err == nil, OutOfSpace(err), strings.Contains(err.Error(), NotDialled):
		return false
	case apierrors.IsTooManyRequests(err), apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err),
		apierrors.IsServerTimeout(err), apierrors.IsTimeout(err):
		return true
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code >= 500
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) ||
		// The HTTP transports report broken connections with types of their own.
		strings.Contains(err.Error(), "stream error") || strings.Contains(err.Error(), "server closed idle connection")
}

// OutOfSpace reports whether etcd refused a write for its quota or a full disk.
func OutOfSpace(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "database space exceeded") ||
		strings.Contains(err.Error(), "no space left on device"))
}

// IgnoreNotFound drops the error of a request whose object is already gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
