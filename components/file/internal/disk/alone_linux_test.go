package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAReaderIsKeptOutOnlyDuringAChange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if !IsClosed(path) {
		t.Skip("there are no leases here")
	}
	openAsTar := func() error {
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		return file.Close()
	}
	var during error
	file, err := ChangeAlone(path, func(*os.File) error {
		during = openAsTar()
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if after := openAsTar(); !errors.Is(during, syscall.EWOULDBLOCK) || after != nil {
		t.Errorf("a reader got %v during the change, and %v after it", during, after)
	}
}
