package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/topology"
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

// userPackages matches the folders of the packages that users import, but for those under an internal folder.
var userPackages = regexp.MustCompile(`^((topology|job|components)(/.*)?|sched|api/client|api/types|cli|cli/loopback)$`)

// privatePackages matches the import paths of the packages whose types users must not be shown.
var privatePackages = regexp.MustCompile(`^` + regexp.QuoteMeta(program.Module) + `/((.*/)?internal|fsm|cluster|dataplane|ack)(/|$)`)

// shownType is a piece of a declaration that a package's users can see, with the file whose imports it uses.
type shownType struct {
	file *ast.File
	expr ast.Expr
}

// shownTypes returns the types in the exported declarations of one package. They are grouped by the name that leads
// to them: that of the type for its definition and its methods, and otherwise that of the function or value.
func shownTypes(files []*ast.File) map[string][]shownType {
	byName := map[string][]shownType{}
	for _, file := range files {
		add := func(name string, expr ast.Expr) { byName[name] = append(byName[name], shownType{file, expr}) }
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if node.Recv == nil && node.Name.IsExported() {
					add(node.Name.Name, node.Type)
				} else if node.Name.IsExported() {
					add(baseName(node.Recv.List[0].Type), node.Type)
				}
			case *ast.GenDecl:
				if !slices.Contains(file.Decls, ast.Decl(node)) {
					continue
				}
				for _, spec := range node.Specs {
					switch spec := spec.(type) {
					case *ast.TypeSpec:
						add(spec.Name.Name, spec.Type)
						add(spec.Name.Name, &ast.FuncType{TypeParams: spec.TypeParams, Params: new(ast.FieldList)})
					case *ast.ValueSpec:
						for i, name := range spec.Names {
							if name.IsExported() {
								add(name.Name, typeOfValue(spec, i))
							}
						}
					}
				}
			}
		}
	}
	return byName
}

// baseName returns T for T, *T and T[K].
func baseName(expr ast.Expr) string {
	for node := range ast.Preorder(expr) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

// typeOfValue returns the type of a variable or constant if the declaration spells it out, and otherwise nil.
func typeOfValue(spec *ast.ValueSpec, i int) ast.Expr {
	if spec.Type != nil || i >= len(spec.Values) {
		return spec.Type
	}
	value := spec.Values[i]
	if address, ok := value.(*ast.UnaryExpr); ok {
		value = address.X
	}
	if literal, ok := value.(*ast.CompositeLit); ok {
		return literal.Type
	}
	return nil
}

// privateTypesShown finds the private types that users of one package can reach. It follows the package's
// unexported types too, since an exported declaration can embed or return one.
func privateTypesShown(files []*ast.File) (found []*ast.SelectorExpr) {
	unvisited := shownTypes(files)
	var visitName func(name string)
	var visit func(file *ast.File, node ast.Node)
	visitName = func(name string) {
		types := unvisited[name]
		delete(unvisited, name)
		for _, shown := range types {
			if shown.expr != nil {
				visit(shown.file, shown.expr)
			}
		}
	}
	visit = func(file *ast.File, node ast.Node) {
		ast.Inspect(node, func(node ast.Node) bool {
			var members []*ast.Field
			switch node := node.(type) {
			case *ast.Ident:
				visitName(node.Name)
			case *ast.SelectorExpr:
				if privatePackages.MatchString(importPath(file, baseName(node))) {
					found = append(found, node)
				}
			case *ast.Field:
				visit(file, node.Type)
			case *ast.ArrayType:
				visit(file, node.Elt)
			case *ast.StructType:
				members = node.Fields.List
			case *ast.InterfaceType:
				members = node.Methods.List
			default:
				return true
			}
			for _, member := range members {
				if embedded := len(member.Names) == 0; embedded || slices.ContainsFunc(member.Names, (*ast.Ident).IsExported) {
					visit(file, member.Type)
				}
			}
			return false
		})
	}
	for _, name := range slices.Sorted(maps.Keys(unvisited)) {
		if token.IsExported(name) {
			visitName(name)
		}
	}
	return found
}

// importPath returns the path of the package that a file knows by a name. Gale's packages are named after their folders.
func importPath(file *ast.File, name string) string {
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		if spec.Name == nil && filepath.Base(imported) == name || spec.Name != nil && spec.Name.Name == name {
			return imported
		}
	}
	return ""
}

// opaque lists the private types on which a package for users defines unexported ones. Such a type has none of the
// methods, so it shows nothing as long as it has no exported field. That is checked by reflection.
var opaque = map[string]bool{"topology/tuple.go host.Tuple": true, "topology/tuple.go host.Output": true, "topology/tuple.go host.Row": true}

func TestNoPackageForUsersShowsAPrivateType(t *testing.T) {
	positions := token.NewFileSet()
	packages := map[string][]*ast.File{}
	for _, file := range parseTree(t, positions, func(path string) bool {
		hidden := strings.Contains(path, "/internal/") || strings.Contains(path, "/testdata/") || strings.HasSuffix(path, "_test.go")
		return !hidden && userPackages.MatchString(filepath.Dir(path))
	}) {
		dir := filepath.Dir(positions.File(file.Pos()).Name())
		packages[dir] = append(packages[dir], file)
	}
	for _, dir := range slices.Sorted(maps.Keys(packages)) {
		for _, private := range privateTypesShown(packages[dir]) {
			at := positions.Position(private.Pos())
			if !opaque[fmt.Sprintf("%s %s.%s", filepath.ToSlash(at.Filename), private.X, private.Sel)] {
				t.Errorf("%v: users can see %s.%s, which is Gale's own", at, private.X, private.Sel)
			}
		}
	}
	for _, handle := range []reflect.Type{reflect.TypeFor[topology.Tuple](), reflect.TypeFor[topology.Output](), reflect.TypeFor[topology.Row]()} {
		for _, field := range reflect.VisibleFields(handle) {
			if field.IsExported() || field.Anonymous {
				t.Errorf("users can see the field %s of %v", field.Name, handle)
			}
		}
	}
}

func TestPrivateTypesAreFound(t *testing.T) {
	const header = `package p; import ("io"; "MODULE/fsm"; own "MODULE/internal/host"; "MODULE/api/internal/prom"; "MODULE/job/clustertest"); `
	allowed := []string{
		"func F(io.Reader, clustertest.Config) { var _ fsm.State }", "func f(fsm.State)", "type T struct{ s fsm.State }", "type t struct{ S fsm.State }",
		"type T int; func (T) m(fsm.State)", "type t int; func (t) M(fsm.State)", "const N = own.N", "type T [own.N]int", "func f() { type T fsm.State }",
	}
	refused := []string{
		"func F(own.T)", "func F() map[int][]*prom.T", "type T = own.T", "type T own.T", "type T struct{ *own.T }", "type T struct{ F func(own.T) }",
		"type T interface{ M() own.T }", "type T interface{ own.T }", "type T[K own.T] int", "type T[K any] int; func (*T[K]) M(fsm.State)",
		"var V own.T", "var V = &own.T{}", "type T struct{ t }; type t struct{ S fsm.State }", "func F() t; type t int; func (t) M(fsm.State)",
	}
	for _, code := range slices.Concat(allowed, refused) {
		file := parse(t, token.NewFileSet(), "planted.go", strings.ReplaceAll(header, "MODULE", program.Module)+code)
		if found := privateTypesShown([]*ast.File{file}); (len(found) > 0) != slices.Contains(refused, code) {
			t.Errorf("found %d in: %s", len(found), code)
		}
	}
}
