package server

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/logutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/server/etcddata"
)

func (c component) runEtcd(ctx context.Context) error {
	socket, err := url.Parse(controlplane.EtcdURL)
	if err != nil {
		return err
	}
	config := embed.NewConfig()
	config.Dir = controlplane.EtcdData
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{*socket}, []url.URL{*socket}
	config.ListenPeerUrls = nil // a lone member has nobody to listen for
	config.EnableGRPCGateway = false
	// A fatal error becomes a panic, whose goroutine tells which component of a host failed.
	config.LogLevel = "warn"
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(
		zapcore.NewCore(zapcore.NewJSONEncoder(logutil.DefaultZapLoggerConfig.EncoderConfig), c.log, zap.WarnLevel),
		zap.AddCaller(), zap.WithFatalHook(zapcore.WriteThenPanic)))
	// Left at zero, these log every request as slow.
	config.WarningUnaryRequestDuration, config.WarningApplyDuration = 5*time.Second, 5*time.Second
	config.UnsafeNoFsync = c.record.Settings.SkipsWork()
	// A lone member still sits out most of an election timeout before it leads.
	config.TickMs, config.ElectionMs = 20, 100
	if config.QuotaBackendBytes, err = controlplane.EtcdQuota(); err != nil {
		return err
	}
	if err := etcddata.Check(config.Dir); err != nil {
		if _, statErr := os.Stat(controlplane.EtcdUnused); statErr != nil {
			return fmt.Errorf("the stored data is damaged: %w", err)
		}
		// At most, this is what a first start had written when it was killed.
		if err := etcddata.Reset(config.Dir, controlplane.EtcdUnused); err != nil {
			return err
		}
	}
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- c.serveEtcd(ctx, etcd.Server) }()
	select {
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("etcd stopped")
	case err := <-failed:
		return err
	}
}

// serveEtcd lets the API server in, and returns when etcd raises an alarm. Controllers
// would retry their refused writes for ever; ending etcd turns that into an error that names the cause.
func (c component) serveEtcd(ctx context.Context, server etcdServer) error {
	<-server.ReadyNotify()
	if err := makeRoom(ctx, server); err != nil {
		return err
	}
	server.KV().Commit() // so that the data passes its check from here on
	if err := os.RemoveAll(controlplane.EtcdUnused); err != nil {
		return err
	}
	if err := os.WriteFile(controlplane.EtcdReady, nil, 0o600); err != nil {
		return err
	}
	if c.host != nil {
		c.host.etcd.give(server)
	}
	for len(server.Alarms()) == 0 {
		time.Sleep(250 * time.Millisecond)
	}
	if alarm := server.Alarms()[0].Alarm; alarm != etcdserverpb.AlarmType_NOSPACE {
		return fmt.Errorf("etcd raised alarm %s and takes no more writes", alarm)
	}
	return errFull(server)
}

func errFull(server etcdServer) error {
	return fmt.Errorf("etcd holds %d bytes and has reached its quota of %d, so it takes no more writes: start it again with a larger %s",
		server.Backend().Size(), server.Cfg.QuotaBackendBytes, controlplane.EtcdQuotaVariable)
}

// makeRoom lifts the alarm that a full etcd has stored. If the quota is still
// tight, it first gives back the space of objects' past versions.
func makeRoom(ctx context.Context, server etcdServer) error {
	size, quota := server.Backend().Size(), server.Cfg.QuotaBackendBytes
	if size >= quota || size >= quota/2 && len(server.Alarms()) > 0 {
		_, err := server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: server.KV().Rev(), Physical: true})
		if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
			return fmt.Errorf("compact: %w", err)
		}
		if err := server.Defragment(); err != nil {
			return fmt.Errorf("defragment: %w", err)
		}
		if server.Backend().Size() >= quota {
			return errFull(server)
		}
	}
	for _, alarm := range server.Alarms() {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := server.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("lift the alarm %s: %w", alarm.Alarm, err)
		}
	}
	return nil
}
