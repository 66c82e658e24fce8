package structure

import (
	"go/ast"
	"go/token"
	"testing"
)

// An if or a switch may start by declaring variables for its own use. Anything
// else there is a step that a reader would miss.
func TestNoStepHidesInAnIf(t *testing.T) {
	for _, files := range productFiles(t) {
		for _, file := range files {
			for node := range ast.Preorder(file) {
				var first ast.Stmt
				switch node := node.(type) {
				case *ast.IfStmt:
					first = node.Init
				case *ast.SwitchStmt:
					first = node.Init
				}
				assignment, isAssignment := first.(*ast.AssignStmt)
				if first != nil && (!isAssignment || assignment.Tok != token.DEFINE) {
					t.Errorf("%s: give this step a line of its own", positions.Position(first.Pos()))
				}
			}
		}
	}
}
