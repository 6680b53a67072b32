package segment

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
)

// OpenFile opens a file that has a segment, and checks it against its name as a blob.
func OpenFile(path, name string) (Kept, error) {
	file, err := os.Open(path)
	if err != nil {
		return Kept{}, err
	}
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err == nil && fmt.Sprintf("%x", hash.Sum(nil)) != name {
		err = fmt.Errorf("%s is damaged", path)
	}
	if err != nil {
		file.Close()
		return Kept{}, err
	}
	return Kept{io.NewSectionReader(file, 0, size), func() { file.Close() }}, nil
}
