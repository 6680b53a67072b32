package client

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/resources"
)

// UploadResources stores a folder in the cluster, and returns what a spec gives as its resources. It
// returns "" or the SHA-256 of an earlier upload as it is.
func (c *Client) UploadResources(ctx context.Context, dir string) (sha256 string, err error) {
	if dir == "" || resources.IsBlob(dir) {
		return dir, nil
	}
	f, err := os.CreateTemp("", "gale-resources-")
	if err != nil {
		return "", err
	}
	defer f.Close()
	if err := os.Remove(f.Name()); err != nil {
		return "", err
	}
	w := bufio.NewWriter(f)
	if err := resources.Pack(w, dir); err != nil {
		return "", fmt.Errorf("resources: %w", err)
	}
	if err := w.Flush(); err != nil {
		return "", err
	}
	return c.putBlob(ctx, f, nil)
}

func (c *Client) putBlob(ctx context.Context, f *os.File, report func(sent, total int64)) (sha256 string, err error) {
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	blob, err := do[types.Blob](ctx, c, request{
		method: http.MethodPut, path: "/api/v1/blobs", limit: uploadLimit, size: info.Size(),
		body: func() io.Reader {
			return &progress{Reader: io.NewSectionReader(f, 0, info.Size()), total: info.Size(), report: report}
		},
	})
	return blob.SHA256, err
}
