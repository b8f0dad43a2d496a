// Package etcddata checks etcd's directory before etcd opens it. etcd itself takes a
// missing log for a new cluster, and cuts a damaged one short, without an error.
package etcddata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// Check changes nothing. It passes if the database has been written to and the log reaches
// at least as far. That holds after any kill, as etcd logs each entry before it applies it.
func Check(dir string) error {
	database, log := datadir.ToBackendFileName(dir), datadir.ToWALDir(dir)
	applied, err := lastApplied(database)
	if err != nil {
		return fmt.Errorf("the database %s: %w", database, err)
	}
	logged, err := lastLogged(log)
	if err != nil {
		return fmt.Errorf("the write-ahead log %s: %w", log, err)
	}
	if logged < applied {
		return fmt.Errorf("the write-ahead log %s ends at entry %d, and the database has reached %d", log, logged, applied)
	}
	return nil
}

func lastApplied(path string) (index uint64, err error) {
	file, err := os.Stat(path)
	if err != nil {
		return 0, errors.Unwrap(err)
	} else if file.Size() == 0 {
		return 0, errors.New("it is empty")
	}
	// bbolt maps the file and trusts its pages.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a page cannot be read: %v", cause)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: 10 * time.Second})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if file.Size() < tx.Size() {
			return fmt.Errorf("it is cut short, to %d of %d bytes", file.Size(), tx.Size())
		}
		if meta := tx.Bucket(schema.Meta.Name()); meta != nil {
			if value := meta.Get(schema.MetaConsistentIndexKeyName); len(value) == 8 {
				index = binary.BigEndian.Uint64(value)
			}
		}
		if index == 0 {
			return errors.New("it holds nothing")
		}
		return nil
	})
	return index, err
}

func lastLogged(dir string) (uint64, error) {
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil || len(snapshots) == 0 {
		return 0, err
	}
	latest := snapshots[len(snapshots)-1]
	log, err := wal.OpenForRead(zap.NewNop(), dir, latest)
	if err != nil {
		return 0, err
	}
	// Reading all of a log that is open for reading closes its files.
	_, _, entries, err := log.ReadAll()
	return latest.GetIndex() + uint64(len(entries)), err
}
