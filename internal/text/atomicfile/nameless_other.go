//go:build !linux

package atomicfile

import "errors"

func newNameless(string) (pendingFile, error) { return nil, errors.ErrUnsupported }
