package etcddata

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/storage/datadir"
)

// Reset empties etcd's directory, and gives it a copy of the database in seed unless that file is empty.
// With no log beside it, etcd starts a new cluster that has the database's keys.
func Reset(dir, seed string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	source, err := os.Open(seed)
	if err != nil {
		return err
	}
	defer source.Close()
	if info, err := source.Stat(); err != nil || info.Size() == 0 {
		return err
	}
	path := datadir.ToBackendFileName(dir)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	database, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(database, source)
	return errors.Join(err, database.Close())
}
