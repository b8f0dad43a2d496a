// Package redact is the one way out for text and objects that may hold a user's
// secrets. It keeps what is known to be safe (names, counts, scheduling fields,
// status and the reason of an error) and hides the rest.
//
// Object, Message and Log go by form alone. Secrets adds what only the input can
// tell: which values to look for in text that does not mark them as values.
package redact

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Hidden stands where a value was.
const Hidden = "(hidden)"

var (
	ordinary = regexp.MustCompile(`^(?:|true|false|True|False|-?\d{1,5}(?:\.\d{1,6})?|` +
		`-?\d{1,12}(?:\.\d{1,6})?(?:[numkKMGTPE]|[KMGTPE]i|[kKMG]?B|%|/[smh])|(?:\d{1,9}(?:\.\d{1,9})?(?:[nuµm]?s|[mhd]))+|` +
		`\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))$`)
	nameShape    = regexp.MustCompile(`^[\w.+-]*(?:[/:@=,][\w.+-]+)*$`)
	wordShape    = regexp.MustCompile(`^(?:[a-z]{1,20}|(?:[A-Z]{1,4}[a-z]{1,20}){1,8}|[A-Z]{1,4}|ClusterIP)$`)
	versionShape = regexp.MustCompile(`^v?\d+(?:\.\d+|(?:alpha|beta)\d+)*$`)
	numberShape  = regexp.MustCompile(`^[\d.]+(?:e\d+)?$`)
)

// Ordinary reports whether text is a small number, a boolean, a quantity, a rate, a duration or a time.
func Ordinary(text string) bool { return ordinary.MatchString(text) }

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// The allow-list. Custom kinds keep pod templates at any depth, so it goes by a
// field's name and its parent's, not by path. An ending is a key's last word.
var (
	nameKeys = setOf(`apiVersion apiGroup group kind uid resourceVersion topologyKey conditionType finalizers matchLabelKeys
		mismatchLabelKeys driver pool device provisioner queue observedGeneration selector labels matchLabels nodeSelector`)
	nameEndings = setOf("name names namespace namespaces image class revision ip ips")
	enumEndings = setOf("type status state phase reason mode modes policy strategy protocol operator effect action unsatisfiable")
	// Every text in one of these is a label or a taint.
	labelParents = setOf(`labels matchLabels nodeSelector selector matchExpressions matchFields matchLabelExpressions
		tolerations taints nodeLabels nodeTaints flavors`)
	amountParents = setOf("requests limits overhead capacity allocatable allocatedResources hard used")
	// Users choose the keys in these, so a key says nothing of its value.
	freeParents = setOf("annotations data stringData binaryData")
)

// ending is the last word of a camel-case key, in lower case.
func ending(key string) string {
	isUpper := func(i int) bool { return 'A' <= key[i] && key[i] <= 'Z' }
	for i := len(key) - 1; i > 0; i-- {
		if isUpper(i) && !isUpper(i-1) {
			return strings.ToLower(key[i:])
		}
	}
	return key
}

// place is where a value is. The items of a list are in the list's place.
type place struct {
	parent, key string
	inStatus    bool
}

func (p place) child(key string) place {
	return place{p.key, key, p.inStatus && key != "spec" || p == place{} && key == "status"}
}

// keeps reports whether the allow-list has this text in this place.
func (p place) keeps(text string) bool {
	isName := func() bool { return len(text) <= 320 && nameShape.MatchString(text) }
	switch end := ending(p.key); {
	case p.parent == "annotations":
		return Ordinary(text) || isName() && (strings.HasPrefix(p.key, "scalesim/") || strings.Contains(p.key, "kwok.x-k8s.io/"))
	case freeParents[p.parent], p.key == "args", p.key == "command", p.key == "userName":
		return text == ""
	case labelParents[p.parent], nameKeys[p.key], nameEndings[end], p.inStatus && (enumEndings[end] || end == "version"):
		return isName()
	case enumEndings[end] && wordShape.MatchString(text), end == "version" && versionShape.MatchString(text),
		amountParents[p.parent] && numberShape.MatchString(text):
		return true
	}
	return Ordinary(text)
}

func (p place) isMessage() bool {
	end := ending(p.key)
	return p.inStatus && (end == "message" || end == "error" || enumEndings[end])
}

// isVariables reports whether a value is a list or map of environment variables, of which not even numbers are kept.
func (p place) isVariables(value any) bool {
	_, isText := value.(string)
	end := ending(p.key)
	return !isText && (end == "env" || end == "envs" || end == "vars")
}

// Object copies an object with only what is safe. Other text becomes "(hidden N)",
// with equal numbers for equal text, so that rules which compare two fields or
// look for one still work. Variables and managed fields are left out.
func Object(object map[string]any) map[string]any { return (*Secrets)(nil).Object(object) }

// Object is the function Object, but it also keeps what rules compare with, and hides the input's values in messages.
func (s *Secrets) Object(object map[string]any) map[string]any {
	c := copier{secrets: s, source: object, numbers: map[string]int{}}
	return c.mapping(place{}, object)
}

type copier struct {
	secrets *Secrets
	source  map[string]any
	// own has the object's own values, which its status may repeat. Few objects need it.
	own     *Secrets
	numbers map[string]int
}

func (c *copier) mapping(at place, fields map[string]any) map[string]any {
	kept := make(map[string]any, len(fields))
	keys := slices.Sorted(maps.Keys(fields))
	if i := slices.Index(keys, "status"); i >= 0 { // last, when it is known what is hidden elsewhere
		keys = append(slices.Delete(keys, i, i+1), "status")
	}
	for _, key := range keys {
		if child := at.child(key); key != "managedFields" && !child.isVariables(fields[key]) {
			kept[key] = c.value(child, fields[key])
		}
	}
	return kept
}

func (c *copier) value(at place, value any) any {
	switch value := value.(type) {
	case map[string]any:
		return c.mapping(at, value)
	case []any:
		kept := make([]any, len(value))
		for i, item := range value {
			kept[i] = c.value(at, item)
		}
		return kept
	case string:
		return c.text(at, value)
	}
	if freeParents[at.parent] && value != nil {
		return Hidden
	}
	return value
}

func (c *copier) text(at place, text string) string {
	repeated := at.inStatus && c.numbers[text] > 0
	switch {
	case c.secrets.isLiteral(text) && at.parent != "data" && at.parent != "stringData",
		at.keeps(text) && (!repeated || Ordinary(text) || isCommon(text) || nameEndings[ending(at.key)]):
		return text
	case repeated:
	case at.isMessage():
		if c.own == nil {
			c.own = new(Secrets)
			c.own.Learn(c.source)
		}
		return Message(c.secrets.Hide(c.own.Hide(text)))
	case at.inStatus && !freeParents[at.parent] && wordShape.MatchString(text):
		return c.secrets.Hide(text)
	}
	if c.numbers[text] == 0 {
		c.numbers[text] = len(c.numbers) + 1
	}
	return fmt.Sprintf("(hidden %d)", c.numbers[text])
}
