package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

type traceKeys struct {
	Written
	File   string `json:"file" jsonschema:"required" doc:"A CSV file, relative to the scenario."`
	Column string `json:"at" jsonschema:"required" doc:"The column that says when each row arrives: seconds or timestamps."`
	Skip   int    `json:"skip" jsonschema:"minimum=0,maximum=1000000000" doc:"Leave out this many of the earliest rows."`
	Rows   int    `json:"rows" jsonschema:"minimum=1,maximum=1000000" doc:"Replay at most this many rows. Default: all the rest."`
}

// trace is the rows of which a step makes one copy each.
type trace struct {
	*input.Table
	// Rows are some or all of the table's.
	Rows []*input.Row
	// names has a key for each column.
	names traits.Mapper
}

// readTrace returns the rows that a step replays, or nil after a problem has been reported.
func (d *Draft) readTrace(keys *traceKeys) *trace {
	whole := d.readWholeTrace(keys)
	if whole == nil {
		return nil
	}
	if keys.Skip >= len(whole.Rows) {
		d.Problem(keys.At("skip"), "skip leaves nothing of the %s in %s", text.Plural(len(whole.Rows), "row"), whole.File)
		return nil
	}
	window := &trace{whole.Table, whole.Rows[keys.Skip:], whole.names}
	window.Rows = window.Rows[:min(cmp.Or(keys.Rows, len(window.Rows)), len(window.Rows))]
	return window
}

func (d *Draft) readWholeTrace(keys *traceKeys) *trace {
	if keys == nil || keys.File == "" || keys.Column == "" {
		return nil
	}
	source := [2]string{joinPath(d.dir, keys.File), keys.Column}
	if cached, found := d.traces.Load(source); found {
		return cached.(*trace)
	}
	data, err := input.ReadFile(source[0])
	if !d.include(keys.At("file"), err) {
		return nil
	}
	table, err := input.ParseTable(source[0], data, keys.Column)
	if !d.include(keys.At("file"), err) {
		return nil
	}
	names := map[string]string{}
	for _, column := range table.Columns {
		names[column.Name] = ""
	}
	read := &trace{table, table.Rows, types.NewStringStringMap(types.DefaultTypeAdapter, names)}
	d.traces.Store(source, read)
	return read
}

// arrivals are the rows' real times.
func (t *trace) arrivals(scale timeScale) []time.Duration {
	times := make([]time.Duration, len(t.Rows))
	for i, row := range t.Rows {
		times[i] = scale.real(row.At - t.Rows[0].At)
	}
	return times
}

// rowValue is what templates see as row. It reads a cell only when one is asked for.
type rowValue struct {
	traits.Mapper
	table *input.Table
	row   *input.Row
}

// Find leaves out an empty cell among numbers, so that has() can test for it.
func (r rowValue) Find(key ref.Val) (ref.Val, bool) {
	name, _ := key.Value().(string)
	column, err := r.table.Column(name)
	if err != nil {
		return types.WrapErr(err), false
	}
	if cell := (input.Cell{Column: column, Row: r.row}); column != nil && !cell.Missing() {
		return cellValue{cell}, true
	}
	return nil, false
}

func (r rowValue) Contains(key ref.Val) ref.Val {
	value, found := r.Find(key)
	if types.IsError(value) {
		return value
	}
	return types.Bool(found)
}

func (r rowValue) Get(key ref.Val) ref.Val {
	if value, _ := r.Find(key); value != nil {
		return value
	}
	return types.WrapErr(r.missing(fmt.Sprint(key.Value())))
}

// missing says why Find found nothing.
func (r rowValue) missing(name string) error {
	if column, _ := r.table.Column(name); column != nil {
		return input.Cell{Column: column, Row: r.row}.Problem("the cell is empty; give such rows a value with has(row.NAME) ? row.NAME : VALUE")
	}
	var names []string
	for _, column := range r.table.Columns {
		names = append(names, column.Name)
	}
	return fmt.Errorf("%s has no column %.60q%s", r.table.File, name, cmp.Or(input.Suggest(name, names), fmt.Sprintf("; it has %.200s", strings.Join(names, ", "))))
}
