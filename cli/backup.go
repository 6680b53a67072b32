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
		Description: "The topologies keep running. The file does not contain the cluster's secret, or their input and output.\n" +
			"A topology with a missing blob (its program, state or dead letters) is left out: the file is written, and the exit status is 1.\n\n" +
			"Example:\n   gale backup monday.tar",
		Flags: []cli.Flag{forceFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			ctx, stop := untilSignal(c)
			defer stop()
			b, err := saveArchive(c.Args().First(), c.Bool("force"), func(f *os.File) error { return api.Backup(ctx, f) }, backup.Read)
			if err != nil {
				return err
			}
			say(c.App.Writer, "wrote %s: %s and %s", c.Args().First(), counted(len(b.Topologies), "topology"), counted(len(b.Blobs()), "blob"))
			if len(b.Omitted) > 0 {
				return fmt.Errorf("the backup is valid, but leaves out %s; start any nodes that are down, or restore what is left out from an earlier backup", omissions(b))
			}
			return nil
		}),
	}
}

func omissions(b *backup.Backup) string {
	return strings.Join(each(b.Omitted, func(o backup.Omission) string { return o.Name + " (" + o.Reason + ")" }), ", ")
}

func forceFlag() cli.Flag { return &cli.BoolFlag{Name: "force", Usage: "replace FILE if it exists"} }

// saveArchive downloads an archive to a temporary file. It gives the file its name only once all of it is on disk and
// has been read back.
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
	// Unlike a rename, a hard link does not overwrite a file that has appeared meanwhile. Some file systems have no links.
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
		Name: "restore", Usage: "restore a backup's topologies into a running cluster", ArgsUsage: "FILE", Before: expect("FILE"),
		Description: "Topologies that were running resume from their stored state and positions, so stop the old cluster and its workers first.\n" +
			"It is safe to retry.\n\nExample:\n   gale restore monday.tar",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "fresh", Usage: "discard the undelivered records of killed or failed topologies of the same names"}},
		Action: withClient(restore),
	}
}

// openArchive opens a file and checks it with read. command is the one that writes such files.
func openArchive[A any](path, command string, read func(io.Reader, backup.Keep) (*A, error)) (*os.File, *A, error) {
	if info, err := stat(path); err != nil {
		return nil, nil, err
	} else if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a file; give one from `gale %s`", path, command)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	archive, err := read(f, nil)
	if err != nil {
		f.Close()
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, archive, nil
}

func restore(c *cli.Context, api *client.Client) error {
	f, b, err := openArchive(c.Args().First(), "backup", backup.Read)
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
	say(c.App.Writer, "restored %s from a backup taken %s", counted(len(restored.Topologies), "topology"), ago(restored.Taken))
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

func savepointCommand() *cli.Command {
	return &cli.Command{
		Name: "savepoint", Usage: "export a topology's state and positions", ArgsUsage: "NAME FILE", Before: expect("NAME", "FILE"),
		Description: "It works on a topology that has ended, and on one that is running, which keeps running. `gale submit JOB --from FILE` starts from the file.\n\n" +
			"Example:\n   gale savepoint word-count monday.savepoint",
		Flags: []cli.Flag{forceFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			ctx, stop := untilSignal(c)
			defer stop()
			name, path := c.Args().Get(0), c.Args().Get(1)
			saved, err := saveArchive(path, c.Bool("force"), func(f *os.File) error { return api.Savepoint(ctx, name, f) }, backup.ReadSavepoint)
			if err != nil {
				return err
			}
			if saved.Behind {
				say(os.Stderr, "warning: %s took no new checkpoint in time, so this is the last one, stored %s", name, ago(saved.Checkpoint.Time))
			}
			say(c.App.Writer, "wrote %s: checkpoint %d of %s, with %s of state", path, saved.Checkpoint.ID, name, sized(saved.Checkpoint.Bytes()))
			return nil
		}),
	}
}
