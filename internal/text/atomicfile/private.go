package atomicfile

import "errors"

// CreatePrivate is Create for a file that only its owner may read.
func CreatePrivate(path string) (*File, error) {
	file, err := Create(path)
	if err != nil {
		return nil, err
	}
	if pending, ok := file.out.(pendingFile); ok {
		_ = pending.Chmod(0o600) // some file systems have no modes
	}
	return file, nil
}

// Discard gives the file up, and leaves the old content.
func (f *File) Discard() {
	f.failed = errors.New("it was discarded")
	_ = f.Close() // it reports that
}
