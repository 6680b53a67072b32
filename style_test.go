package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
)

// parseTree parses the repository's Go files that wanted picks by path, whatever their build constraints.
func parseTree(t *testing.T, positions *token.FileSet, wanted func(path string) bool) (files []*ast.File) {
	t.Helper()
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (path[0] == '.' || path == "bin" || path == "dist"):
			return fs.SkipDir
		case filepath.Ext(path) == ".go" && wanted(path):
			files = append(files, parse(t, positions, path, read(t, path)))
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return files
}

func parse(t *testing.T, positions *token.FileSet, path, source string) *ast.File {
	t.Helper()
	file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// hiddenEffects finds the statements in the headers of if and switch that are not declarations.
func hiddenEffects(file *ast.File) (found []token.Pos) {
	for node := range ast.Preorder(file) {
		var init ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			init = node.Init
		case *ast.SwitchStmt:
			init = node.Init
		case *ast.TypeSwitchStmt:
			init = node.Init
		}
		if assign, ok := init.(*ast.AssignStmt); init != nil && (!ok || assign.Tok != token.DEFINE) {
			found = append(found, init.Pos())
		}
	}
	return found
}

func TestNoIfOrSwitchHidesAnEffectInItsHeader(t *testing.T) {
	positions := token.NewFileSet()
	for _, file := range parseTree(t, positions, func(string) bool { return true }) {
		for _, pos := range hiddenEffects(file) {
			t.Errorf("%v: give this statement a line of its own; a header may only declare, with :=", positions.Position(pos))
		}
	}
}

func TestHiddenEffectsAreFound(t *testing.T) {
	allowed := []string{"if ok {}", "if x := f(); x {}", "switch x := f(); x {}", "switch x := y.(type) {}", "for x = 0; ; x++ {}"}
	refused := []string{
		"if x = f(); x {}", "if f(); x {}", "if x++; y {}", "if x += 1; y {}", "if c <- 1; y {}", "if x {} else if y = f(); y {}",
		"switch x = f(); x {}", "switch f(); {}", "switch f(); y.(type) {}", "go func() { if x = y; x {} }()",
	}
	for _, code := range slices.Concat(allowed, refused) {
		found := hiddenEffects(parse(t, token.NewFileSet(), "planted.go", "package p; func _() { "+code+" }"))
		if (len(found) > 0) != slices.Contains(refused, code) {
			t.Errorf("found %d in: %s", len(found), code)
		}
	}
}
