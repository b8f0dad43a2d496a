package controlplane

import (
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/client-go/util/keyutil"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
)

// Credentials are what lets somebody use an embedded cluster, or pose as it.
type Credentials struct {
	// Texts are its tokens, and its private keys as PEM.
	Texts []string
	// KeyID is in the header of every service account token that it has signed.
	KeyID string
}

// Credentials reads those of the cluster's last start.
func (c *Cluster) Credentials() (all Credentials, err error) {
	tokens, tokensErr := os.ReadFile(filepath.Join(c.Dir, tokenFile))
	serving, servingErr := os.ReadFile(filepath.Join(c.Dir, pkiDir, certs.KeyFile))
	signing, signingErr := os.ReadFile(filepath.Join(c.Dir, serviceAccountKey))
	if err := errors.Join(tokensErr, servingErr, signingErr); err != nil {
		return all, err
	}
	all.Texts = []string{string(serving), string(signing)}
	for line := range strings.Lines(string(tokens)) {
		token, _, _ := strings.Cut(line, ",")
		all.Texts = append(all.Texts, token)
	}
	key, err := keyutil.ParsePrivateKeyPEM(signing)
	if err != nil {
		return all, err
	}
	// As Kubernetes derives it.
	public, err := x509.MarshalPKIXPublicKey(key.(crypto.Signer).Public())
	id := sha256.Sum256(public)
	all.KeyID = base64.RawURLEncoding.EncodeToString(id[:])
	return all, err
}

// CopyData writes etcd's own snapshot. If etcd is not running, it runs alone for
// that long, since the last writes before its end are only in its log.
func (c *Cluster) CopyData(ctx context.Context, w io.Writer) (err error) {
	if p := c.ProcessOf(Etcd); p != nil && p.Frozen() {
		return fmt.Errorf("%s is frozen: a signal or a debugger has stopped process %d", p.Name, p.PID)
	} else if p != nil {
		c.track(p)
	} else {
		// What is left of the control plane must not come back to life on it.
		if err := c.Stop(); err != nil {
			return err
		}
		c.clearSignsOfLife()
		if err := c.start(c.specOf(Etcd)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.StopProcess(Etcd)) }()
		if err := c.await(ctx, Etcd, "become ready", c.appeared(EtcdReady)); err != nil {
			return err
		}
	}
	ctx, stop := c.Supervise(ctx)
	defer stop()
	if err := c.streamSnapshot(ctx, w); err != nil {
		return fmt.Errorf("take etcd's snapshot: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func (c *Cluster) streamSnapshot(ctx context.Context, w io.Writer) error {
	// The state directory's path may be too long for a socket's.
	short, err := os.MkdirTemp("", "scalesim")
	if err != nil {
		return err
	}
	defer os.RemoveAll(short)
	socket := filepath.Join(short, "etcd")
	if err := os.Symlink(filepath.Join(c.Dir, etcdSocket), socket); err != nil {
		return err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"unix://" + socket}, Context: ctx, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer client.Close()
	stream, err := client.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = io.Copy(w, stream)
	return err
}

// Seed has a cluster that was just created begin with the database that fill writes. It saves the record.
func (c *Cluster) Seed(fill func(io.Writer) error) error {
	file, err := os.OpenFile(filepath.Join(c.Dir, EtcdUnused), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return c.Save()
}
