package resources

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree gives each file's text. "-> x" is a link, a text that starts with #! can be run, and "/" is an empty folder.
type tree map[string]string

func (files tree) write(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range files {
		file := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(file), 0o700))
		switch target, link := strings.CutPrefix(text, "-> "); {
		case link:
			check(t, os.Symlink(target, file))
		case text == "/":
			check(t, os.Mkdir(file, 0o700))
		case strings.HasPrefix(text, "#!"):
			check(t, os.WriteFile(file, []byte(text), 0o700))
		default:
			check(t, os.WriteFile(file, []byte(text), 0o600))
		}
	}
	return dir
}

func (files tree) wantIn(t *testing.T, dir string) {
	t.Helper()
	got := tree{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		check(t, err)
		file := filepath.Join(dir, name)
		if target, err := os.Readlink(file); err == nil {
			got[name] = "-> " + target
		} else if text, err := os.ReadFile(file); err == nil {
			got[name] = string(text)
			if info, _ := entry.Info(); (info.Mode()&0o100 != 0) != strings.HasPrefix(got[name], "#!") {
				t.Errorf("%s has the mode %v", name, info.Mode())
			}
		} else if inside, _ := os.ReadDir(file); len(inside) == 0 {
			got[name] = "/"
		}
		return nil
	}))
	if !maps.Equal(got, files) {
		t.Errorf("got %q, want %q", got, files)
	}
}

func pack(t *testing.T, dir string) []byte {
	t.Helper()
	var archive bytes.Buffer
	check(t, Pack(&archive, dir))
	return archive.Bytes()
}

func unpack(t *testing.T, archive []byte, dir string) string {
	t.Helper()
	check(t, Check(bytes.NewReader(archive)))
	folder, err := Unpack(bytes.NewReader(archive), dir)
	check(t, err)
	return folder
}

var scripts = tree{
	"split.py": "import lib", "bin/run": "#!/bin/sh", "bin/split": "-> ../split.py", "empty": "/",
	"données/" + strings.Repeat("long", 50): "",
}

func TestAFolderArrivesAsItWas(t *testing.T) {
	for _, files := range []tree{scripts, {"resources/only.py": "pass"}, {".": "/"}} {
		dir := t.TempDir()
		if files["."] == "" {
			dir = files.write(t)
		}
		files.wantIn(t, unpack(t, pack(t, dir), t.TempDir()))
	}
}

func TestEqualFoldersGiveEqualTars(t *testing.T) {
	one, other := scripts.write(t), scripts.write(t)
	check(t, os.Chtimes(filepath.Join(other, "split.py"), time.Time{}, time.Unix(1e9, 0)))
	check(t, os.Chmod(filepath.Join(other, "split.py"), 0o664))
	check(t, os.MkdirAll(filepath.Join(other, "bin", "__pycache__"), 0o700))
	if !bytes.Equal(pack(t, one), pack(t, other)) {
		t.Error("the tars differ")
	}
}

func TestLinksOutOfTheFolderAreFollowed(t *testing.T) {
	dir := tree{
		"job/lib": "-> ../shared", "job/one.py": "-> ../top.py", "top.py": "top", "alias": "-> job",
		"shared/a.py": "a", "shared/same.py": "-> a.py", "shared/up.py": "-> ../top.py",
	}.write(t)
	want := tree{"lib/a.py": "a", "lib/same.py": "-> a.py", "lib/up.py": "top", "one.py": "top"}
	want.wantIn(t, unpack(t, pack(t, filepath.Join(dir, "alias")), t.TempDir()))
}

func TestFoldersThatCannotBePacked(t *testing.T) {
	large := tree{"job/large": ""}.write(t)
	check(t, os.Truncate(filepath.Join(large, "job", "large"), MaxSize+1))
	for want, dir := range map[string]string{
		"job: no such file":  t.TempDir(),
		"is not a folder":    tree{"job": "text"}.write(t),
		"gone: no such file": tree{"job/gone": "-> ../nothing"}.write(t),
		"holds itself":       tree{"job/up": "-> .."}.write(t),
		"512 MiB":            large,
	} {
		if err := Pack(new(bytes.Buffer), filepath.Join(dir, "job")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTarsAsUsersMakeThem(t *testing.T) {
	files, parent := maps.Clone(scripts), t.TempDir()
	dir := filepath.Join(parent, "resources")
	check(t, os.Rename(files.write(t), dir))
	check(t, os.Link(filepath.Join(dir, "split.py"), filepath.Join(dir, "twin.py")))
	files["twin.py"] = files["split.py"]
	for _, args := range [][]string{
		{"-cf", "-", "-C", dir, "."},
		{"-czf", "-", "-C", dir, "."},
		{"-cf", "-", "--format=pax", "-C", dir, "split.py", "twin.py", "bin/run", "bin/split", "empty", "données", "split.py"},
		{"-czf", "-", "-C", parent, "resources"},
	} {
		archive, err := exec.Command("tar", args...).Output()
		check(t, err)
		files.wantIn(t, unpack(t, archive, t.TempDir()))
	}
}

func TestUnpackingAgainRepairsAndKeepsWhatWasAdded(t *testing.T) {
	outside := tree{"run": "untouched"}
	elsewhere := outside.write(t)
	dir := tree{"split.py": "damaged", "bin": "-> " + elsewhere, "notes": "kept"}.write(t)
	want := maps.Clone(scripts)
	want["notes"] = "kept"
	want.wantIn(t, unpack(t, pack(t, scripts.write(t)), dir))
	outside.wantIn(t, elsewhere)
}

// tarOf has headers alone, so one with a size must be the last.
func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		check(t, w.WriteHeader(&h))
	}
	return archive.Bytes()
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func badTars(t testing.TB) map[string][]byte {
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	_, err := z.Write(append(tarOf(t, tar.Header{Name: "a"}), make([]byte, 1024)...))
	check(t, err)
	check(t, z.Close())
	zipped.Bytes()[zipped.Len()-6] ^= 1
	return map[string][]byte{
		"the tar is empty":            nil,
		"not a whole tar":             []byte("PK\x03\x04 a zip"),
		"unexpected EOF":              tarOf(t, tar.Header{Name: "short", Size: 10}),
		"invalid checksum":            zipped.Bytes(),
		`"../a" is outside`:           tarOf(t, tar.Header{Name: "../a"}),
		`"/a" is outside`:             tarOf(t, tar.Header{Name: "/a"}),
		`link to "/elsewhere"`:        tarOf(t, link("a", "/elsewhere")),
		`link to "../.."`:             tarOf(t, link("d/a", "../..")),
		`"d/up" has entries within`:   tarOf(t, link("d/up", ".."), link("d/up/out", "../..")),
		"once as a folder":            tarOf(t, tar.Header{Name: "d/a"}, link("d", ".")),
		`hard link to "../a"`:         tarOf(t, tar.Header{Typeflag: tar.TypeLink, Name: "a", Linkname: "../a"}),
		`hard link to "d/up"`:         tarOf(t, link("d/up", ".."), tar.Header{Typeflag: tar.TypeLink, Name: "a", Linkname: "d/up"}),
		"not a file, a folder or a l": tarOf(t, tar.Header{Typeflag: tar.TypeFifo, Name: "pipe"}),
		"too long a name":             tarOf(t, tar.Header{Name: strings.Repeat("n", 256)}),
		"512 MiB":                     tarOf(t, tar.Header{Name: "large", Size: MaxSize + 1}),
	}
}

func TestBadTarsAreRefused(t *testing.T) {
	var deep []tar.Header
	for i := range MaxEntries / 400 {
		deep = append(deep, tar.Header{Name: strconv.Itoa(i) + strings.Repeat("/d", 400)})
	}
	bad := badTars(t)
	bad["100000 files"] = tarOf(t, deep...)
	for want, archive := range bad {
		if err := Check(bytes.NewReader(archive)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzUnpack wants what Check accepts to unpack, and nothing to lie or lead outside the folder either way.
func FuzzUnpack(f *testing.F) {
	for _, archive := range badTars(f) {
		f.Add(archive)
	}
	f.Add(tarOf(f, link("here", "."), link("out", "here/.."), tar.Header{Name: "d/a"}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		parent, err := filepath.EvalSymlinks(t.TempDir())
		check(t, err)
		dir := filepath.Join(parent, "in")
		_, err = Unpack(bytes.NewReader(archive), dir)
		if verdict := Check(bytes.NewReader(archive)); (verdict == nil) != (err == nil) {
			t.Fatalf("Check says %v, and Unpack %v", verdict, err)
		}
		check(t, filepath.WalkDir(parent, func(file string, _ fs.DirEntry, err error) error {
			if reached, _ := filepath.EvalSymlinks(file); file != parent && reached != "" && !strings.HasPrefix(reached+"/", dir+"/") {
				t.Errorf("%s leads to %s", file, reached)
			}
			return err
		}))
	})
}
