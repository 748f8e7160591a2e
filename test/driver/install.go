package driver

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/keelmq/keelmq/test/maven"
)

// sourcePath returns the absolute path of a file or folder of this package.
func sourcePath(parts ...string) (string, error) {
	module, err := maven.ModuleDir()
	return filepath.Join(module, "driver", filepath.Join(parts...)), err
}

// installOnce returns a folder in test/.cache that install has filled with the packages listed in the file at listPath.
func installOnce(name, listPath string, install func(dir string) error) (string, error) {
	module, err := maven.ModuleDir()
	if err != nil {
		return "", err
	}
	list, err := os.ReadFile(listPath)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(module, ".cache", fmt.Sprintf("%s-%08x", name, crc32.ChecksumIEEE(list)))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial := fmt.Sprintf("%s.%d", dir, os.Getpid())
	defer os.RemoveAll(partial)
	if err := install(partial); err != nil {
		return "", err
	}
	// Another test process may have got there first.
	if err := os.Rename(partial, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, nil
}

// at makes dir a program's HOME, where the libraries write their logs.
func at(dir string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(os.Environ(), "HOME="+dir, "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}
