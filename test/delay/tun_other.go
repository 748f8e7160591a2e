//go:build !linux

package delay

import (
	"errors"
	"os"
)

func openTUN() (*os.File, string, error) { return nil, "", errors.ErrUnsupported }
