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

const pythonVersion = "3.15"

func buildPython(dir string) (*exec.Cmd, error) {
	module, err := maven.ModuleDir()
	if err != nil {
		return nil, err
	}
	source := filepath.Join(module, "driver", "python")
	venv, err := ensureVenv(filepath.Join(module, ".cache"), filepath.Join(source, "requirements.txt"))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(venv, "bin", "python"), filepath.Join(source, "driver.py"))
	// The library writes its logs under HOME.
	cmd.Env = append(os.Environ(), "HOME="+dir)
	return cmd, nil
}

// ensureVenv returns a virtual environment in cache that has the packages of a requirements file.
func ensureVenv(cache, requirementsPath string) (string, error) {
	requirements, err := os.ReadFile(requirementsPath)
	if err != nil {
		return "", err
	}
	venv := filepath.Join(cache, fmt.Sprintf("python%s-%08x", pythonVersion, crc32.ChecksumIEEE(requirements)))
	if _, err := os.Stat(venv); err == nil {
		return venv, nil
	}
	partial := fmt.Sprintf("%s.%d", venv, os.Getpid())
	defer os.RemoveAll(partial)
	if err := compile(exec.Command("python"+pythonVersion, "-m", "venv", partial)); err != nil {
		return "", err
	}
	if err := compile(exec.Command(filepath.Join(partial, "bin", "pip"), "install", "--only-binary=:all:", "-r", requirementsPath)); err != nil {
		return "", err
	}
	// Another test process may have got there first.
	if err := os.Rename(partial, venv); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return venv, nil
}
