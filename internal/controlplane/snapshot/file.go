// Package snapshot reads and writes the file that holds a whole embedded cluster:
// a gzipped tar of a manifest and then an etcd database.
package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// FormatVersion rises when an older release would misread a snapshot.
const FormatVersion = 1

const (
	manifestName     = "snapshot.json"
	databaseName     = "etcd.db"
	maxManifestBytes = 16 << 20
)

// Manifest says what the database needs around it to be the same cluster again.
type Manifest struct {
	FormatVersion int       `json:"formatVersion"`
	Saved         time.Time `json:"saved"`
	SavedBy       string    `json:"savedBy"`
	// Kubernetes is the minor release that the cluster acted as, such as "1.37".
	Kubernetes string `json:"kubernetes"`
	// Owner, Nodes, Pods, Pools and Settings are as in the cluster's record.
	Owner    string                `json:"owner"`
	Nodes    *int                  `json:"nodes,omitempty"`
	Pods     *int                  `json:"pods,omitempty"`
	Pools    json.RawMessage       `json:"pools,omitempty"`
	Settings controlplane.Settings `json:"settings"`
	// SHA256 is the database's.
	SHA256 string `json:"sha256"`
}

// Write writes a snapshot. It fills in the manifest's version and checksum.
func Write(w io.Writer, manifest Manifest, database *io.SectionReader) error {
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(database, 0, database.Size())); err != nil {
		return err
	}
	manifest.FormatVersion, manifest.SHA256 = FormatVersion, hex.EncodeToString(sum.Sum(nil))
	encoded, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(compressed)
	if err := archive.WriteHeader(&tar.Header{Name: manifestName, Size: int64(len(encoded)), Mode: 0o600, ModTime: manifest.Saved}); err != nil {
		return err
	}
	if _, err := archive.Write(encoded); err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: databaseName, Size: database.Size(), Mode: 0o600, ModTime: manifest.Saved}); err != nil {
		return err
	}
	if _, err := io.Copy(archive, io.NewSectionReader(database, 0, database.Size())); err != nil {
		return err
	}
	return errors.Join(archive.Close(), compressed.Close())
}

// What can be wrong with a file.
var (
	ErrForeign = errors.New("not a scalesim snapshot")
	ErrDamaged = errors.New("the snapshot is damaged")
)

// Reader is a snapshot whose manifest has been read. Only Extract shows that the file is whole.
type Reader struct {
	Manifest
	// Size is the database's.
	Size int64

	stream  io.Reader
	archive *tar.Reader
}

// Open reads a snapshot up to its database.
func Open(file io.Reader) (*Reader, error) {
	stream, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%w, or a damaged one: %w", ErrForeign, err)
	}
	r := &Reader{stream: stream, archive: tar.NewReader(stream)}
	if _, err := r.next(manifestName, maxManifestBytes); err != nil {
		return nil, fmt.Errorf("%w, or a damaged one: %w", ErrForeign, err)
	}
	encoded, err := io.ReadAll(r.archive)
	if err != nil {
		return nil, damaged(err)
	}
	// The version is read alone: a later format may give other keys other types.
	var format struct {
		Version int `json:"formatVersion"`
	}
	if json.Unmarshal(encoded, &format) == nil && format.Version > FormatVersion {
		return nil, fmt.Errorf("a newer scalesim saved it (format %d; this one reads up to %d): upgrade scalesim", format.Version, FormatVersion)
	}
	if err := json.Unmarshal(encoded, &r.Manifest); err != nil {
		return nil, damaged(fmt.Errorf("%s: %w", manifestName, err))
	}
	if r.FormatVersion < 1 || r.Owner == "" {
		return nil, damaged(errors.New(manifestName + " lacks its formatVersion or owner"))
	}
	if r.Size, err = r.next(databaseName, 1<<62); err != nil {
		return nil, damaged(err)
	}
	return r, nil
}

func (r *Reader) next(name string, maxSize int64) (size int64, err error) {
	header, err := r.archive.Next()
	if err != nil {
		return 0, fmt.Errorf("no %s: %w", name, err)
	}
	if header.Name != name || header.Typeflag != tar.TypeReg || header.Size == 0 || header.Size > maxSize {
		return 0, fmt.Errorf("it has %.60q, of %d bytes, in the place of %s", header.Name, header.Size, name)
	}
	return header.Size, nil
}

// Extract copies the database out, and checks the whole file. An error that is not ErrDamaged is the writer's.
func (r *Reader) Extract(w io.Writer) error {
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, sum), blamed{r.archive}); err != nil {
		return err
	}
	// gzip's own checksum, which covers the manifest too, comes after tar's padding.
	const maxPadding = 1 << 20
	if n, err := io.Copy(io.Discard, io.LimitReader(blamed{r.stream}, maxPadding)); err != nil {
		return err
	} else if n == maxPadding {
		return damaged(errors.New("it goes on after its database"))
	}
	if hex.EncodeToString(sum.Sum(nil)) != r.SHA256 {
		return damaged(errors.New("its database does not match its checksum"))
	}
	return nil
}

// blamed makes a failure to read ErrDamaged.
type blamed struct{ io.Reader }

func (b blamed) Read(data []byte) (int, error) {
	n, err := b.Reader.Read(data)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func damaged(cause error) error {
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	return fmt.Errorf("%w: %w", ErrDamaged, cause)
}
