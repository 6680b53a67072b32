package backup_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/galestream/gale/internal/cluster/backup"
)

func ExampleRead() {
	var archive bytes.Buffer
	taken := &backup.Backup{Taken: time.Date(2024, 5, 1, 9, 0, 0, 0, time.UTC)}
	if err := taken.Write(&archive, nil); err != nil {
		log.Panic(err)
	}

	b, err := backup.Read(bytes.NewReader(archive.Bytes()), nil)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(len(b.Topologies), "topologies on", b.Taken.Format(time.DateOnly))

	_, err = backup.Read(bytes.NewReader(archive.Bytes()[:600]), nil)
	fmt.Println("unusable if cut short:", errors.Is(err, backup.ErrUnusable))
	// Output:
	// 0 topologies on 2024-05-01
	// unusable if cut short: true
}
