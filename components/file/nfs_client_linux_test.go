package file_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	mountVariable = "GALE_TEST_MOUNT"
	// noFUSE starts the child's answer if the machine allows no such mount. No install can mend that, so CI skips too.
	noFUSE = "no FUSE: "
)

// onNFS runs a test with two views of one folder: the server's, and that of a client which caches as nfs(5) describes,
// with no time limit. A child process serves the mount, since a process that serves itself can deadlock.
func onNFS(t *testing.T, test func(t *testing.T, server, client string)) {
	for _, option := range []string{"defaults", "nocto"} {
		t.Run(option, func(t *testing.T) {
			if client := os.Getenv(mountVariable); client != "" {
				serveMount(t, os.Getenv(childDirVariable), client, option != "nocto")
				return
			}
			server, client := t.TempDir(), t.TempDir()
			check(t, os.Mkdir(server+"/share", 0o755))
			cmd := child(t, server)
			cmd.Env = append(cmd.Env, mountVariable+"="+client)
			cmd.Cancel = nil
			stdin, inErr := cmd.StdinPipe()
			stdout, outErr := cmd.StdoutPipe()
			check(t, errors.Join(inErr, outErr, cmd.Start()))
			t.Cleanup(func() { check(t, errors.Join(stdin.Close(), cmd.Wait())) })
			answer, err := bufio.NewReader(stdout).ReadString('\n')
			check(t, err)
			if reason, lacking := strings.CutPrefix(answer, noFUSE); lacking {
				t.Skipf("this needs root, and a kernel with FUSE: %s", reason)
			} else if answer != "<nil>\n" {
				t.Fatalf("cannot mount with FUSE: %s", answer)
			}
			t.Cleanup(func() { check(t, syscall.Unmount(client, syscall.MNT_DETACH)) })
			test(t, server+"/share", client+"/share")
		})
	}
}

func serveMount(t *testing.T, server, client string, closeToOpen bool) {
	handle, err := unix.Open(server, unix.O_PATH, 0)
	check(t, err)
	// The kernel passes on every lookup, and asks for attributes only when a program insists on fresh ones.
	_, err = fs.Mount(client, &nfsNode{nfsClient: &nfsClient{closeToOpen: closeToOpen}, handle: handle}, &fs.Options{
		EntryTimeout: new(time.Duration(0)), AttrTimeout: new(time.Hour),
		MountOptions: fuse.MountOptions{
			DirectMountStrict: true, DisableReadDirPlus: true, DisableXAttrs: true, EnableLocks: true,
		},
	})
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.ENXIO) || errors.Is(err, syscall.ENOSYS) {
		fmt.Print(noFUSE)
	}
	fmt.Println(strings.ReplaceAll(fmt.Sprint(err), "\n", " "))
	_, err = io.Copy(io.Discard, os.Stdin)
	check(t, err)
}

type nfsClient struct {
	closeToOpen bool
	mu          sync.Mutex
}

// nfsNode is what the client has cached of a file or folder.
type nfsNode struct {
	fs.Inode
	*nfsClient
	// handle stays with the file through renames, as an NFS file handle does.
	handle int
	stat   syscall.Stat_t
	// names has nil for a name that was not found. Both are dropped when the folder is revalidated or changed.
	names   map[string]*nfsNode
	listing []fuse.DirEntry
}

func (n *nfsNode) path(name ...string) string {
	return strings.Join(append([]string{fmt.Sprint("/proc/self/fd/", n.handle)}, name...), "/")
}

func (n *nfsNode) revalidate() syscall.Errno {
	n.names, n.listing = nil, nil
	if err := syscall.Fstat(n.handle, &n.stat); err != nil || n.stat.Nlink > 0 {
		return fs.ToErrno(err)
	}
	if _, parent := n.Parent(); parent != nil {
		parent.Operations().(*nfsNode).names = nil
	}
	return syscall.ESTALE
}

func (n *nfsNode) find(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	child, cached := n.names[name]
	if !cached {
		child = n.askServer(ctx, name)
		if n.names == nil {
			n.names = map[string]*nfsNode{}
		}
		n.names[name] = child
	}
	if child == nil {
		return nil, syscall.ENOENT
	}
	out.FromStat(&child.stat)
	return &child.Inode, 0
}

func (n *nfsNode) askServer(ctx context.Context, name string) *nfsNode {
	handle, err := unix.Open(n.path(name), unix.O_PATH, 0)
	child := &nfsNode{nfsClient: n.nfsClient, handle: handle}
	if err != nil || child.revalidate() != 0 {
		return nil
	}
	if known := n.GetChild(name); known != nil && known.StableAttr().Ino == child.stat.Ino {
		known.Operations().(*nfsNode).stat = child.stat
		return known.Operations().(*nfsNode)
	}
	n.NewPersistentInode(ctx, child, fs.StableAttr{Mode: child.stat.Mode, Ino: child.stat.Ino, Gen: uint64(handle)})
	return child
}

func (n *nfsNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.find(ctx, name, out)
}

func (n *nfsNode) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	n.mu.Lock()
	defer n.mu.Unlock()
	errno := n.revalidate()
	out.FromStat(&n.stat)
	return errno
}

func (n *nfsNode) Opendir(context.Context) syscall.Errno {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.closeToOpen {
		return 0
	}
	return n.revalidate()
}

func (n *nfsNode) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listing != nil {
		return fs.NewListDirStream(n.listing), 0
	}
	entries, err := os.ReadDir(n.path())
	for _, entry := range entries {
		n.listing = append(n.listing, fuse.DirEntry{Name: entry.Name()})
	}
	return fs.NewListDirStream(n.listing), fs.ToErrno(err)
}

func (n *nfsNode) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if errno := n.Opendir(ctx); errno != 0 {
		return nil, 0, errno
	}
	fd, err := syscall.Open(n.path(), int(flags)&syscall.O_ACCMODE, 0)
	return openFile(fd), 0, fs.ToErrno(err)
}

func (n *nfsNode) Write(ctx context.Context, f fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	n.mu.Lock()
	defer n.mu.Unlock()
	written, errno := f.(*nfsFile).Write(ctx, data, offset)
	if errno != 0 {
		return 0, errno
	}
	return written, n.revalidate()
}

// change is for what the server decides. Its reply shows the client that the folder has changed.
func (n *nfsNode) change(err error) syscall.Errno {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.revalidate() // err says if the folder is gone
	return fs.ToErrno(err)
}

func (n *nfsNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	fd, err := syscall.Open(n.path(name), int(flags), mode)
	if errno := n.change(err); errno != 0 {
		return nil, nil, 0, errno
	}
	child, errno := n.Lookup(ctx, name, out)
	return child, openFile(fd), 0, errno
}

func (n *nfsNode) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if errno := n.change(syscall.Mkdir(n.path(name), mode)); errno != 0 {
		return nil, errno
	}
	return n.Lookup(ctx, name, out)
}

func (n *nfsNode) Unlink(_ context.Context, name string) syscall.Errno {
	return n.change(syscall.Unlink(n.path(name)))
}

func (n *nfsNode) Rename(_ context.Context, name string, parent fs.InodeEmbedder, newName string, _ uint32) syscall.Errno {
	to := parent.(*nfsNode)
	err := syscall.Rename(n.path(name), to.path(newName))
	_ = to.change(err) // it is returned below
	return n.change(err)
}

func (*nfsNode) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno { return 0 }

// nfsFile hides the methods by which the kernel would go to the server's file directly.
type nfsFile struct{ fileMethods }

type fileMethods interface {
	fs.FileReader
	fs.FileWriter
	fs.FileReleaser
	fs.FileSetattrer
	fs.FileSetlker
}

func openFile(fd int) *nfsFile { return &nfsFile{fs.NewLoopbackFile(fd).(fileMethods)} }
