package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

var update = flag.Bool("update", false, "add new events and fields to this version's list in testdata")

// savedFields yields a struct's fields that JSON has, with their keys. An embedded one has none.
func savedFields(t reflect.Type, visit func(field reflect.StructField, key string)) {
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
			key = field.Name
		}
		if key != "-" && field.IsExported() {
			visit(field, key)
		}
	}
}

// writesItself is true of such types as times and quantities.
func writesItself(t reflect.Type) bool { return t.Implements(reflect.TypeFor[json.Marshaler]()) }

// fill leaves no field at zero, down to a depth at which types that hold themselves end.
func fill(v reflect.Value, depth int) {
	switch t := v.Type(); {
	case depth > 12:
	case t == reflect.TypeFor[resource.Quantity]():
		v.Set(reflect.ValueOf(resource.MustParse("1500m")))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		fill(v.Elem(), depth+1)
	case v.Kind() == reflect.Struct:
		savedFields(t, func(field reflect.StructField, _ string) { fill(v.FieldByIndex(field.Index), depth+1) })
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		fill(v.Index(0), depth+1)
	case v.Kind() == reflect.Map:
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		fill(key, depth+1)
		fill(value, depth+1)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		v.SetString("a \"text\"\n<é>")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1<<t.Bits() - 1)
	case v.CanFloat():
		v.SetFloat(0.1)
	}
}

func roundTrip(t *testing.T, entry Entry) (read Entry) {
	t.Helper()
	var saved bytes.Buffer
	writer := NewWriter(&saved, nil)
	writer.Write(entry)
	err := errors.Join(writer.Flush(), Read("saved", &saved, func(e Entry) error {
		read = e
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func TestEveryEventIsReadAsItWasWritten(t *testing.T) {
	for _, zero := range Events {
		t.Run(reflect.TypeOf(zero).Name(), func(t *testing.T) {
			full := reflect.New(reflect.TypeOf(zero)).Elem()
			fill(full, 0)
			entry := Entry{At: 3, Step: 4, Initial: true, Late: true, Events: []Event{full.Interface(), zero}}
			if diff := cmp.Diff(entry, roundTrip(t, entry), cmpopts.IgnoreUnexported(Cause{}), cmp.AllowUnexported(result.Check{}), cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnErrorKeepsItsClass(t *testing.T) {
	classes := func(err error) string {
		_, input := errors.AsType[*outcome.InputError](err)
		_, late := errors.AsType[*outcome.Deadline](err)
		return fmt.Sprint(err, outcome.VerdictOf(err), input, late, errors.Is(err, outcome.ErrInterrupted), errors.Is(err, outcome.ErrSiblingEnded))
	}
	for _, err := range []error{
		nil, errors.New("plain"), outcome.Failf("short"), outcome.BadInput("typo"), outcome.Timeout(1), outcome.ErrSiblingEnded, fmt.Errorf("wrapped: %w", outcome.ErrInterrupted),
	} {
		read := roundTrip(t, Entry{Events: []Event{ActionEnded{ErrorOf(err)}}}).Events[0].(ActionEnded).Cause()
		if classes(read) != classes(err) {
			t.Errorf("got %s, want %s", classes(read), classes(err))
		}
	}
}

// listKeys adds the path of every key below a type.
func listKeys(paths sets.Set[string], path string, t reflect.Type, within sets.Set[reflect.Type]) {
	paths.Insert(path)
	switch kind := t.Kind(); {
	case writesItself(t) || within.Has(t):
	case t.Name() == "Result": // result.json has a version of its own
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
		listKeys(paths, path, t.Elem(), within)
	case kind == reflect.Struct:
		savedFields(t, func(field reflect.StructField, key string) {
			listKeys(paths, strings.TrimSuffix(path+"."+key, "."), field.Type, within.Clone().Insert(t))
		})
	}
}

// A saved timeline has Go's names, so a rename would make an older one read as if the field were empty.
func TestNoNameGoesWithoutANewVersion(t *testing.T) {
	now := sets.New[string]()
	for name, kind := range eventTypes {
		listKeys(now, name, kind, nil)
	}
	listKeys(now, "line", reflect.TypeFor[line[Event]](), nil)
	path := fmt.Sprintf("testdata/v%d-names.txt", version)
	golden, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	listed := sets.New(strings.Fields(string(golden))...)
	if gone := listed.Difference(now); len(gone) > 0 {
		t.Fatalf("version %d has %v: keep these names, or raise the version", version, sets.List(gone))
	}
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(sets.List(now), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if added := now.Difference(listed); len(added) > 0 {
		t.Errorf("%s lacks %v: add them with -update", path, sets.List(added))
	}
}

func TestReadNamesTheFileAndTheLine(t *testing.T) {
	head := fmt.Sprintf(`{"format":%q,"schemaVersion":%d}`+"\n", formatName, version)
	const tick = `{"At":1,"Events":[{"Tick":{}}]}` + "\n"
	for text, want := range map[string]string{
		"":                   "saved:1: this is not a timeline",
		`{"format":"other"}`: "saved:1: this is not a timeline",
		`{"format":"scalesim-timeline","schemaVersion":999}`: "saved:1: the timeline has version 999",
		head + tick + "\n" + tick[:12]:                       "saved:4: unexpected end",
		head + `{"Events":[{"Tock":{}}]}`:                    `saved:2: "Tock" is no event`,
		head + `{"Events":[{"Tick":{},"Warned":{}}]}`:        "saved:2: ",
		head + `{"Events":[{"Warned":{"Text":1}}]}`:          "saved:2: Warned: ",
	} {
		if err := Read("saved", strings.NewReader(text), func(Entry) error { return nil }); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}
