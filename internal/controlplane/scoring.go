package controlplane

import (
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// scoringFile is locked by every run that wants upstream's scoring from the fast
// profile. A lock takes effect at once, and ends with its run however that ends.
const scoringFile = "run/scoring.lock"

// RequestFullScoring has the scheduler score nodes as upstream's does, at any size, until release is called.
func (c *Cluster) RequestFullScoring() (release func(), err error) {
	if !c.Settings.SavesOnScoring() {
		return func() {}, nil
	}
	lock := flock.New(filepath.Join(c.Dir, scoringFile), flock.SetFlag(os.O_RDONLY))
	if err := lock.RLock(); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// WatchFullScoring is for the scheduler, which runs in the state directory. It
// returns a function that says whether some run has requested full scoring.
func WatchFullScoring() (requested func() bool, err error) {
	if err := os.WriteFile(scoringFile, nil, 0o600); err != nil {
		return nil, err
	}
	lock := flock.New(scoringFile)
	return func() bool {
		free, _ := lock.TryLock() // in doubt, full scoring is the safe side
		_ = lock.Unlock()
		return !free
	}, nil
}

// SavesOnScoring reports whether the scheduler takes short cuts in a large cluster.
func (s Settings) SavesOnScoring() bool { return s.SkipsWork() && len(s.Scheduler) == 0 }
