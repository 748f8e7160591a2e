package driver

import (
	"os/exec"
	"path/filepath"
)

const pythonVersion = "3.15"

func buildPython(dir string) (*exec.Cmd, error) {
	source, err := sourcePath("python", "driver.py")
	if err != nil {
		return nil, err
	}
	python, err := pythonWith("requirements.txt")
	return at(dir, exec.Command(python, source)), err
}

// pythonWith returns an interpreter that has the packages of a requirements file in the folder "python".
func pythonWith(requirements string) (string, error) {
	path, err := sourcePath("python", requirements)
	if err != nil {
		return "", err
	}
	venv, err := installOnce("python"+pythonVersion, path, func(venv string) error {
		if err := compile(exec.Command("python"+pythonVersion, "-m", "venv", venv)); err != nil {
			return err
		}
		return compile(exec.Command(filepath.Join(venv, "bin", "pip"), "install", "--only-binary=:all:", "-r", path))
	})
	return filepath.Join(venv, "bin", "python"), err
}
