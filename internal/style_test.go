package internal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// denseHabit names what makes a piece of code hard to read, if it is one of the habits that no linter knows.
func denseHabit(node ast.Node) string {
	switch node := node.(type) {
	case *ast.Comment:
		if strings.HasPrefix(node.Text, "//nolint") {
			return "put this exception into .golangci.yml, which says why"
		}
	case *ast.IfStmt:
		assignment, isAssignment := node.Init.(*ast.AssignStmt)
		if node.Init != nil && (!isAssignment || assignment.Tok != token.DEFINE) {
			return "give the statement in this if a line of its own"
		}
	case *ast.SwitchStmt:
		if node.Init != nil {
			return "give the statement in this switch a line of its own"
		}
	case *ast.IndexExpr:
		literal, isLiteral := node.X.(*ast.CompositeLit)
		if !isLiteral {
			return ""
		}
		if _, isMap := literal.Type.(*ast.MapType); isMap {
			return "use a switch, or give this table a name"
		}
	}
	return ""
}

func TestCodeDoesOneThingALine(t *testing.T) {
	for _, folder := range []string{".", "../bench", "../cmd", "../e2e", "../fingerprint", "../packaging"} {
		expect.NoError(t, filepath.WalkDir(folder, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(file) != ".go" {
				return err
			}
			positions := token.NewFileSet()
			parsed, err := parser.ParseFile(positions, file, nil, parser.SkipObjectResolution|parser.ParseComments)
			if err != nil {
				return err
			}
			nodes := slices.Collect(ast.Preorder(parsed))
			for _, group := range parsed.Comments {
				nodes = slices.AppendSeq(nodes, ast.Preorder(group))
			}
			for _, node := range nodes {
				if advice := denseHabit(node); advice != "" {
					t.Errorf("%s: %s", positions.Position(node.Pos()), advice)
				}
			}
			return nil
		}))
	}
}
