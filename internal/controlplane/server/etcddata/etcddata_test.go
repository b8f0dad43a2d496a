package etcddata

import (
	"bytes"
	"errors"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// fill has a real etcd write to dir, past its first snapshot.
func fill(t *testing.T, dir string) {
	t.Helper()
	wal.SegmentSizeBytes = 1 << 20 // the test copies the files many times
	config, socket := embed.NewConfig(), []url.URL{{Scheme: "unix", Host: "etcd.sock:0"}}
	config.Dir, config.ListenClientUrls, config.AdvertiseClientUrls, config.ListenPeerUrls = dir, socket, socket, nil
	config.TickMs, config.ElectionMs, config.SnapshotCount, config.UnsafeNoFsync = 20, 100, 30, true
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	<-etcd.Server.ReadyNotify()
	for i := range 50 {
		if _, err := etcd.Server.Put(t.Context(), &etcdserverpb.PutRequest{Key: []byte(strconv.Itoa(i)), Value: bytes.Repeat([]byte("v"), 2000)}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCheckFindsWhatEtcdWouldPassOver(t *testing.T) {
	t.Chdir(t.TempDir())
	fill(t, "whole")
	const database, log = "copy/member/snap/db", "copy/member/wal/0000000000000000-0000000000000000.wal"
	overwrite := func(path string, offset int64) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(bytes.Repeat([]byte("damaged "), 1<<15), offset)
		return errors.Join(err, file.Close())
	}
	for name, c := range map[string]struct {
		damage func() error
		want   string
	}{
		"nothing":            {func() error { return nil }, ""},
		"no directory":       {func() error { return os.RemoveAll("copy") }, "db: no such file"},
		"no database":        {func() error { return os.Remove(database) }, "db: no such file"},
		"an empty database":  {func() error { return os.Truncate(database, 0) }, "it is empty"},
		"half a database":    {func() error { return os.Truncate(database, 40000) }, "cut short"},
		"another file":       {func() error { return overwrite(database, 0) }, "invalid database"},
		"overwritten pages":  {func() error { return overwrite(database, 2*int64(os.Getpagesize())) }, "a page cannot be read"},
		"no log":             {func() error { return os.Remove(log) }, "the write-ahead log"},
		"an empty log":       {func() error { return os.Truncate(log, 0) }, "the write-ahead log"},
		"half a log":         {func() error { return os.Truncate(log, 50000) }, "the write-ahead log"},
		"a log without end":  {func() error { return os.Truncate(log, 90000) }, "the write-ahead log"},
		"an overwritten log": {func() error { return overwrite(log, 90000) }, "the write-ahead log"},
	} {
		if err := errors.Join(os.RemoveAll("copy"), os.CopyFS("copy", os.DirFS("whole")), c.damage()); err != nil {
			t.Fatal(err)
		}
		if err := Check("copy"); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
