package faultfs

import "os"

// Flip changes one bit, at a share of the file's length.
func Flip(path string, at float64) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	i := int(float64(len(data)) * at)
	_, err = f.WriteAt([]byte{data[i] ^ 4}, int64(i))
	return err
}
