package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// etcd's names, from a package that would link all of its server.
var (
	keyBucket   = []byte("key")
	leaseBucket = []byte("lease")
	metaBucket  = []byte("meta")
	compactKeys = []string{"scheduledCompactRev", "finishedCompactRev"}
)

// revisionBytes is the length of a key in keyBucket. A deletion's has one byte more.
const revisionBytes = 8 + 1 + 8

// Database is a cluster's data, fit to leave the machine.
type Database struct {
	*io.SectionReader
	// Objects counts etcd's keys.
	Objects int
	// Blanked has the keys of the objects in which a copy of a credential was overwritten.
	Blanked []string

	file *os.File
}

// Close frees the database's space.
func (d *Database) Close() error { return d.file.Close() }

// Take has etcd make a snapshot, and copies what is current in it to a new database. etcd's own
// would also hold past versions, and deleted values in its free pages, however it was compacted.
func Take(ctx context.Context, cluster *controlplane.Cluster) (*Database, error) {
	secrets, err := cluster.Credentials()
	if err != nil {
		return nil, fmt.Errorf("read the credentials that a snapshot must not hold: %w", err)
	}
	raw, err := scratchFile(cluster.Dir)
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	if err := cluster.CopyData(ctx, raw); err != nil {
		return nil, err
	}
	file, err := scratchFile(cluster.Dir)
	if err != nil {
		return nil, err
	}
	d := &Database{file: file}
	if err := d.fill(ctx, raw, newScrubber(secrets)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return d, nil
}

// scratchFile has no name, so nothing of it is left however the command ends.
func scratchFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "snapshot-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// openBolt leaves the file open when the database is closed.
func openBolt(file *os.File, options bbolt.Options) (*bbolt.DB, error) {
	options.OpenFile = func(string, int, os.FileMode) (*os.File, error) {
		fd, err := syscall.Dup(int(file.Fd()))
		return os.NewFile(uintptr(fd), file.Name()), err
	}
	return bbolt.Open(file.Name(), 0o600, &options)
}

// fill leaves out etcd's members and log position too, so an etcd that starts on the result begins a cluster of its own.
func (d *Database) fill(ctx context.Context, raw *os.File, secrets *scrubber) error {
	source, err := openBolt(raw, bbolt.Options{ReadOnly: true})
	if err != nil {
		return fmt.Errorf("open etcd's snapshot: %w", err)
	}
	defer source.Close()
	target, err := openBolt(d.file, bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	defer target.Close()
	err = source.View(func(from *bbolt.Tx) error {
		revisions, last, err := currentRevisions(from.Bucket(keyBucket))
		if err != nil {
			return err
		}
		d.Objects = len(revisions)
		// A transaction is held in memory until it ends.
		for batch := range slices.Chunk(revisions, 1000) {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			if err := target.Update(func(to *bbolt.Tx) error { return d.copyObjects(from, to, batch, secrets) }); err != nil {
				return err
			}
		}
		return target.Update(func(to *bbolt.Tx) error { return errors.Join(copyLeases(from, to), markCompacted(to, last)) })
	})
	if err != nil {
		return err
	}
	return target.View(func(tx *bbolt.Tx) error {
		d.SectionReader = io.NewSectionReader(d.file, 0, tx.Size())
		return nil
	})
}

// currentRevisions finds, in order, where each key that exists was last written, and the last revision of all.
func currentRevisions(history *bbolt.Bucket) (current [][]byte, last uint64, err error) {
	if history == nil {
		return nil, 0, errors.New("etcd's snapshot holds no keys")
	}
	latest := map[string][]byte{}
	err = history.ForEach(func(revision, stored []byte) error {
		var entry mvccpb.KeyValue
		if err := proto.Unmarshal(stored, &entry); err != nil {
			return fmt.Errorf("read etcd's snapshot: %w", err)
		}
		latest[string(entry.Key)], last = revision, binary.BigEndian.Uint64(revision)
		if len(revision) > revisionBytes {
			delete(latest, string(entry.Key))
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(latest), bytes.Compare), last, err
}

// copyObjects keeps each object's revision, which is its resourceVersion.
func (d *Database) copyObjects(from, to *bbolt.Tx, revisions [][]byte, secrets *scrubber) error {
	objects, err := to.CreateBucketIfNotExists(keyBucket)
	if err != nil {
		return err
	}
	objects.FillPercent = 0.9 // as etcd's, since keys only ever come at the end
	history := from.Bucket(keyBucket)
	for _, revision := range revisions {
		var entry mvccpb.KeyValue
		if err := proto.Unmarshal(history.Get(revision), &entry); err != nil {
			return err
		}
		var blanked bool
		if entry.Value, blanked, err = secrets.clean(entry.Value); err != nil {
			return fmt.Errorf("%s: %w", entry.Key, err)
		} else if blanked {
			d.Blanked = append(d.Blanked, string(entry.Key))
		}
		stored, err := proto.Marshal(&entry)
		if err != nil {
			return err
		}
		if err := objects.Put(revision, stored); err != nil {
			return err
		}
	}
	return nil
}

// copyLeases keeps what makes Events expire.
func copyLeases(from, to *bbolt.Tx) error {
	leases, err := to.CreateBucket(leaseBucket)
	if err != nil || from.Bucket(leaseBucket) == nil {
		return err
	}
	return from.Bucket(leaseBucket).ForEach(leases.Put)
}

// markCompacted has etcd go on from that revision, and refuse to replay what came before it.
func markCompacted(to *bbolt.Tx, last uint64) error {
	meta, err := to.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	revision := binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, last), '_'), 0)
	for _, key := range compactKeys {
		if err := meta.Put([]byte(key), revision); err != nil {
			return err
		}
	}
	return nil
}
