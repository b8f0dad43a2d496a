package input

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// IsBuiltin reports whether the kind is one of those that client-go knows.
func IsBuiltin(kind schema.GroupVersionKind) bool { return builtinScheme().Recognizes(kind) }

// checkFields compares an object with its Go type; of a custom resource only
// the metadata is known. The scheme's strict decoder would stop at the first
// mistyped field, and gives no line.
func checkFields(object Object, exported bool) fieldChecker {
	c := fieldChecker{kind: object.GetKind(), object: object, isExport: exported}
	kind := object.GroupVersionKind()
	if err := CheckKind(kind); err != nil {
		c.problems.Include(object.Position("kind"), err)
	} else if goType, builtin := builtinScheme().AllKnownTypes()[kind]; builtin {
		c.check(object.Object, goType)
	} else {
		c.checkChild("metadata", object.Object["metadata"], reflect.TypeFor[metav1.ObjectMeta]())
	}
	return c
}

// CheckPatch refuses unknown and mistyped fields in a merge patch for a
// built-in kind, which an API server would drop with only a warning.
func CheckPatch(kind schema.GroupVersionKind, patch *Node) error {
	goType, builtin := builtinScheme().AllKnownTypes()[kind]
	if !builtin {
		return nil
	}
	c := fieldChecker{kind: kind.Kind, object: Object{node: patch}, isPatch: true}
	c.check(patch.Plain(), goType)
	return c.problems.Err()
}

// CheckFields refuses fields that goValue's type lacks, or that have another type there.
func CheckFields(name string, node *Node, goValue any) error {
	c := fieldChecker{kind: name, object: Object{node: node}}
	c.check(node.Plain(), reflect.TypeOf(goValue))
	return c.problems.Err()
}

// CheckFields does the same for an object of a custom kind whose Go type is at hand.
func (o Object) CheckFields(goValue any) error {
	c := fieldChecker{kind: o.GetKind(), object: o}
	c.check(o.Object, reflect.TypeOf(goValue))
	return c.problems.Err()
}

// maxFieldProblems bounds the work on an object that is wrong throughout.
const maxFieldProblems = 1000

type fieldChecker struct {
	kind string
	// isPatch allows directives such as $patch.
	isPatch bool
	// isExport has newer fields removed from the object, and leftOut names those that are worth a warning.
	isExport bool
	leftOut  []string
	object   Object
	path     []string
	problems Problems
}

func (c *fieldChecker) checkChild(key string, value any, goType reflect.Type) {
	c.path = append(c.path, key)
	c.check(value, goType)
	c.path = c.path[:len(c.path)-1]
}

func (c *fieldChecker) report(format string, args ...any) {
	c.problems.Add(c.object.Position(c.path...), "%s: %s %s", c.kind, strings.Join(c.path, "."), fmt.Sprintf(format, args...))
}

func (c *fieldChecker) require(ok bool, want string, value any) {
	if !ok {
		c.report("must be %s, not %s", want, describeSafely(value))
	}
}

func (c *fieldChecker) check(value any, goType reflect.Type) {
	if value == nil || len(c.problems) > maxFieldProblems {
		return
	}
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		c.checkCustom(value, goType)
		return
	}
	switch goType.Kind() {
	case reflect.Struct, reflect.Map:
		c.checkMapping(value, goType)
	case reflect.Slice:
		if goType.Elem().Kind() == reflect.Uint8 {
			// The value is left out of the message, since it is probably a secret.
			text, isText := value.(string)
			if _, err := base64.StdEncoding.DecodeString(text); err != nil || !isText {
				c.report("must be base64")
			}
			return
		}
		items, isList := value.([]any)
		c.require(isList, "a list", value)
		for i, item := range items {
			c.checkChild(strconv.Itoa(i), item, goType.Elem())
		}
	case reflect.String:
		if _, isText := value.(string); !isText {
			if c.kind == "Secret" {
				c.report("must be text; put it in quotes")
			} else if node := c.object.node.Get(c.path...); node != nil {
				c.report("%s", node.mustBeText())
			} else {
				c.require(false, "text", value)
			}
		}
	case reflect.Bool:
		_, isBool := value.(bool)
		c.require(isBool, "true or false", value)
	case reflect.Int, reflect.Int32, reflect.Int64:
		number, isWhole := value.(int64)
		c.require(isWhole, "a whole number", value)
		if goType.OverflowInt(number) {
			c.report("is out of range: %d", number)
		}
	}
}

// checkCustom checks a type with its own syntax, such as a quantity or a time.
func (c *fieldChecker) checkCustom(value any, goType reflect.Type) {
	if goType == reflect.TypeFor[resource.Quantity]() {
		c.checkQuantity(value)
		return
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, reflect.New(goType).Interface())
	}
	c.require(err == nil, "a valid "+goType.Name(), value)
}

// checkQuantity also holds requests and limits to the API server's rules, which
// a trace's row would otherwise break only when its turn came.
func (c *fieldChecker) checkQuantity(value any) {
	amount, err := Quantity(fmt.Sprint(value))
	c.require(err == nil, "a quantity such as 100m, 2 or 512Mi", value)
	n := len(c.path)
	if err != nil || n < 3 || c.path[n-3] != "resources" {
		return
	}
	c.require(amount.Sign() >= 0, "0 or more", value)
	if name := c.path[n-1]; strings.Contains(name, "/") && !strings.Contains(name, "kubernetes.io/") {
		c.require(amount.MilliValue()%1000 == 0, "a whole number", value)
	}
}

// Quantity parses a resource quantity. It refuses huge exponents, on which
// Kubernetes' own parser can spend minutes.
func Quantity(text string) (resource.Quantity, error) {
	text = strings.TrimSpace(text)
	if i := strings.IndexAny(text, "eE"); len(text) > 64 || (i >= 0 && len(text)-i > len("e-99")) {
		return resource.Quantity{}, resource.ErrFormatWrong
	}
	return resource.ParseQuantity(text)
}

func (c *fieldChecker) checkMapping(value any, goType reflect.Type) {
	fields, isMapping := value.(map[string]any)
	c.require(isMapping, "a mapping", value)
	for key, child := range fields {
		if len(c.problems) > maxFieldProblems || c.isPatch && strings.HasPrefix(key, "$") {
			continue
		}
		if goType.Kind() == reflect.Map {
			c.checkChild(key, child, goType.Elem())
			continue
		}
		known := jsonFields(goType)
		if childType, found := known[key]; found {
			c.checkChild(key, child, childType)
			continue
		}
		names := slices.Collect(maps.Keys(known))
		hint := Suggest(key, names)
		if c.isExport {
			leftOut, why := c.leaveOutNewer(fields, key, names)
			if hint = cmp.Or(why, hint); leftOut {
				continue
			}
		}
		at := c.object.Position(c.path...)
		if parent := c.object.node.Get(c.path...); parent != nil {
			at = parent.KeyAt(key)
		}
		c.problems.Add(at, "%s: unknown field %q%s", c.kind,
			strings.Join(append(slices.Clip(c.path), redact.Key(key)), "."), hint)
	}
}

// jsonFieldCache maps a struct type to the result of jsonFields.
var jsonFieldCache sync.Map

func jsonFields(goType reflect.Type) map[string]reflect.Type {
	if cached, found := jsonFieldCache.Load(goType); found {
		return cached.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			maps.Copy(fields, jsonFields(field.Type))
		case name == "" && field.IsExported():
			fields[field.Name] = field.Type
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	jsonFieldCache.Store(goType, fields)
	return fields
}

// looselyNamedGroups allow names such as system:controller:job-controller.
var looselyNamedGroups = []string{"rbac.authorization.k8s.io", "certificates.k8s.io", "networking.k8s.io", "events.k8s.io"}

// checkMetadata finds names and labels that an API server would refuse.
func checkMetadata(object Object) Problems {
	var problems Problems
	name, kind := object.GetName(), object.GroupVersionKind()
	invalid := content.IsPathSegmentName(name)
	// An aggregated API's rules are unknown, so only built-in kinds are held to more.
	if IsBuiltin(kind) && !slices.Contains(looselyNamedGroups, kind.Group) && !slices.Contains([]string{"Event", "PodDisruptionBudget", "PersistentVolumeClaim"}, kind.Kind) {
		invalid = validation.IsDNS1123Subdomain(name)
	}
	if name != "" && len(invalid) > 0 {
		problems.Add(object.Position("metadata", "name"), `%.70q is not a valid name: use up to 253 lower-case letters, digits, "-" and "."`, name)
	}
	if namespace := object.GetNamespace(); namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		problems.Add(object.Position("metadata", "namespace"), `%.70q is not a valid namespace: use up to 63 lower-case letters, digits and "-"`, namespace)
	}
	for key, value := range object.GetLabels() {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 && len(problems) < maxFieldProblems {
			problems.Add(object.Position("metadata", "labels", key),
				`%.70q with %s is not a valid label: use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`, redact.Key(key), describeSafely(value))
		}
	}
	return problems
}
