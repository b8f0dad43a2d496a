// Package recording stores the status frames of a run's workloads as JSON
// lines, so that they can be classified again without a cluster.
package recording

const (
	formatName    = "scalesim/recording"
	schemaVersion = 1
)

// header is the first line of a recording.
type header struct {
	Format        string `json:"format"`
	SchemaVersion int    `json:"schemaVersion"`
}

// Frame is an object as it was at one moment.
type Frame struct {
	// At is in seconds from the start of the run.
	At float64 `json:"at"`
	// Line is the frame's line in the file, counted from 1.
	Line   int            `json:"-"`
	Object map[string]any `json:"object"`
}
