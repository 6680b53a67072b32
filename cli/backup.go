package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/urfave/cli/v2"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name: "backup", Usage: "save every topology, with its state, positions, program and dead letters", ArgsUsage: "FILE", Before: expect("FILE"),
		Description: "The topologies keep running. The file holds neither the secret nor their input and output.\n" +
			"A topology that has lost a blob is left out: the file is written, and the exit status is 1.\n\n" +
			"Example:\n   gale backup monday.tar",
		Flags: []cli.Flag{forceFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			ctx, stop := untilSignal(c)
			defer stop()
			b, err := saveArchive(c.Args().First(), c.Bool("force"), func(f *os.File) error { return api.Backup(ctx, f) }, backup.Read)
			if err != nil {
				return err
			}
			say(c.App.Writer, "wrote %s: %s and %s", c.Args().First(), countedTopologies(len(b.Topologies)), counted(len(b.Blobs()), "blob"))
			if len(b.Omitted) > 0 {
				return fmt.Errorf("the backup is good, but leaves out %s; start any nodes that are down, or restore that from an earlier backup", omissions(b))
			}
			return nil
		}),
	}
}

func omissions(b *backup.Backup) string {
	var each []string
	for _, o := range b.Omitted {
		each = append(each, fmt.Sprintf("%s (%s)", o.Name, o.Reason))
	}
	return strings.Join(each, ", ")
}

func forceFlag() cli.Flag { return &cli.BoolFlag{Name: "force", Usage: "replace FILE if it exists"} }

func countedTopologies(n int) string {
	if n == 1 {
		return "1 topology"
	}
	return grouped(n) + " topologies"
}

// saveArchive gives the file its name only once all of it is on disk and has been read back.
func saveArchive[A any](path string, replace bool, fetch func(*os.File) error, read func(io.Reader, backup.Keep) (*A, error)) (*A, error) {
	exists := fmt.Errorf("%s exists; choose another name, or replace it with --force", path)
	if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0) {
		return nil, fmt.Errorf("%s is not a file; give the name of one to write", path)
	} else if err == nil && !replace {
		return nil, exists
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	f, err := os.CreateTemp(dir.Name(), ".gale-partial-")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := fetch(f); err != nil {
		return nil, err
	}
	b, err := read(f, nil)
	err = errors.Join(err, f.Sync())
	if err != nil {
		return nil, err
	}
	// Unlike a rename, a link spares a file that has appeared meanwhile. Some file systems have none.
	if !replace {
		err = os.Link(f.Name(), path)
		if errors.Is(err, fs.ErrExist) {
			return nil, exists
		}
	}
	if replace || err != nil {
		if err := os.Rename(f.Name(), path); err != nil {
			return nil, err
		}
	}
	return b, dir.Sync()
}

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name: "restore", Usage: "bring a backup's topologies into a running cluster", ArgsUsage: "FILE", Before: expect("FILE"),
		Description: "Live topologies resume from their stored state and positions, so stop the old cluster and its workers first.\n" +
			"It is safe to repeat.\n\nExample:\n   gale restore monday.tar",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "fresh", Usage: "discard the undelivered records of killed or failed topologies of the same names"}},
		Action: withClient(restore),
	}
}

// openArchive returns a file that read has found good. command is the one that writes such files.
func openArchive[A any](path, command string, read func(io.Reader, backup.Keep) (*A, error)) (*os.File, error) {
	if info, err := stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; give one from `gale %s`", path, command)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := read(f, nil); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func restore(c *cli.Context, api *client.Client) error {
	var b *backup.Backup
	f, err := openArchive(c.Args().First(), "backup", func(r io.Reader, keep backup.Keep) (_ *backup.Backup, err error) {
		b, err = backup.Read(r, keep)
		return b, err
	})
	if err != nil {
		return err
	}
	defer f.Close()
	send := api.Restore
	if c.Bool("fresh") {
		send = api.RestoreFresh
	}
	restored, err := send(c.Context, f)
	if err != nil {
		return err
	}
	rows := [][]any{{"NAME", "STATUS", "RESTORED"}}
	for _, t := range restored.Topologies {
		rows = append(rows, []any{t.Name, t.Status, "now"})
	}
	for _, t := range restored.Present {
		rows = append(rows, []any{t.Name, t.Status, "earlier"})
	}
	say(c.App.Writer, "restored %s from a backup taken %s", countedTopologies(len(restored.Topologies)), ago(restored.Taken))
	if len(rows) > 1 {
		table(c.App.Writer, rows)
	}
	for _, t := range restored.Replaced {
		say(c.App.Writer, "The backup's state has replaced that of the %s topology %s. Input that it accepted since the backup, and cannot read again, is lost.", t.Status, t.Name)
	}
	if len(b.Omitted) > 0 {
		say(c.App.Writer, "The backup left out %s", omissions(b))
	}
	return nil
}
