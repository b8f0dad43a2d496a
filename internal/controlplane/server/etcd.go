package server

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/logutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// etcdQuota is four times etcd's default. A full etcd refuses even deletes.
const etcdQuota = 8 << 30

func (c component) runEtcd() error {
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
	config.QuotaBackendBytes = etcdQuota
	if quota := os.Getenv("SCALESIM_ETCD_QUOTA_BYTES"); quota != "" {
		if config.QuotaBackendBytes, err = strconv.ParseInt(quota, 10, 64); err != nil {
			return fmt.Errorf("SCALESIM_ETCD_QUOTA_BYTES: %w", err)
		}
	}
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	if c.host != nil {
		go func() {
			<-server.Server.ReadyNotify()
			c.host.etcd.give(server.Server)
		}()
	}
	select {
	case err := <-server.Err():
		return err
	case <-server.Server.StopNotify():
		return errors.New("etcd stopped")
	case err := <-outOfSpace(server):
		return err
	}
}

// outOfSpace reports etcd's quota alarm. Controllers would retry their refused
// writes for ever; ending etcd turns that into an error that names the cause.
func outOfSpace(server *embed.Etcd) <-chan error {
	full := make(chan error, 1)
	go func() {
		<-server.Server.ReadyNotify()
		for range time.Tick(250 * time.Millisecond) {
			if alarms := server.Server.Alarms(); len(alarms) > 0 {
				full <- fmt.Errorf("etcd raised alarm %s and takes no more writes; its quota is %d bytes: raise it with SCALESIM_ETCD_QUOTA_BYTES or store less",
					alarms[0].Alarm, server.Config().QuotaBackendBytes)
				return
			}
		}
	}()
	return full
}
