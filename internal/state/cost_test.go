package state

import (
	"fmt"
	"strings"
	"testing"
)

func TestAConditionIsChargedBySize(t *testing.T) {
	var parts []any
	for i := range 3000 {
		parts = append(parts, map[string]any{"name": fmt.Sprint("part-", i), "phase": "Running"})
	}
	object := map[string]any{"status": map[string]any{"phase": "Running", "parts": parts}}
	for expression, within := range map[string]bool{
		"self.items('status.parts').filter(p, p.phase == self.text('status.phase')).all(p, p.name.startsWith('part'))": true,

		"[self.status.phase]" + strings.Repeat(".map(x, x + x)", 50) + ".size() > 0":            false,
		"[self.status.parts]" + strings.Repeat(".map(x, x + x)", 50) + ".size() > 0":            false,
		"[self.status.phase]" + strings.Repeat(".map(x, x.replace('', x))", 50) + ".size() > 0": false,
	} {
		c, err := CompileCondition(expression)
		if err != nil {
			t.Fatal(err)
		}
		if holds, err := c.Holds(object); holds != within || !within && !strings.Contains(fmt.Sprint(err), "cost limit") {
			t.Errorf("%.70s: got %v, %v", expression, holds, err)
		}
	}
}
