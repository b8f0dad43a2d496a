package scenario

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
)

// Schema returns the JSON Schema of a scenario file, for editors. It accepts
// whatever Load accepts, but cannot check what spans several keys.
func Schema(verbs Verbs) []byte {
	g := &schemaGenerator{definitions: jsonschema.Definitions{}, verbs: verbs}
	root := *g.definition(reflect.TypeFor[scenarioSpec]())
	root.Version, root.Title, root.Definitions = jsonschema.Version, "scalesim scenario", g.definitions
	g.definitions["template"] = &jsonschema.Schema{Type: "string", Pattern: regexp.QuoteMeta(templateOpen)}
	data, err := json.MarshalIndent(&root, "", "  ")
	if err != nil {
		panic(err) // Only a mistake in this file can cause it.
	}
	return append(data, '\n')
}

// schemaGenerator mirrors decode. The library's reflector is not used, because
// nearly every value has a second form: a template, or a scalar read as text.
type schemaGenerator struct {
	definitions jsonschema.Definitions
	verbs       Verbs
}

func ofType(name string) *jsonschema.Schema { return &jsonschema.Schema{Type: name} }

func anyOf(options ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: options}
}

func matching(pattern string) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Pattern: "^(" + pattern + ")$"}
}

func oneOfWords(words []string) *jsonschema.Schema {
	schema := &jsonschema.Schema{}
	for _, word := range words {
		schema.Enum = append(schema.Enum, word)
	}
	return schema
}

// value is the schema of any place in the file.
func (g *schemaGenerator) value(goType reflect.Type, rules constraints) *jsonschema.Schema {
	if later, isDeferred := reflect.Zero(goType).Interface().(interface{ shape() reflect.Type }); isDeferred {
		goType = later.shape()
	}
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	forms := g.specialForms(goType)
	if forms == nil {
		forms = g.plainForms(goType, rules)
	}
	return anyOf(append(forms, &jsonschema.Schema{Ref: "#/$defs/template"})...)
}

func textForms() []*jsonschema.Schema {
	return []*jsonschema.Schema{ofType("string"), ofType("number"), ofType("boolean")}
}

func (g *schemaGenerator) specialForms(goType reflect.Type) []*jsonschema.Schema {
	zero := &jsonschema.Schema{Type: "integer", Minimum: "0", Maximum: "0"}
	switch reflect.Zero(goType).Interface().(type) {
	case duration:
		return []*jsonschema.Schema{matching(durationPattern), zero}
	case Period:
		return []*jsonschema.Schema{matching(durationPattern)}
	case runTime:
		return []*jsonschema.Schema{matching("forever|" + durationPattern), zero}
	case rate:
		return []*jsonschema.Schema{matching(ratePattern)}
	case Percent:
		return []*jsonschema.Schema{matching(percentPattern)}
	case Share:
		return []*jsonschema.Schema{{Type: "number", Minimum: "0", Maximum: "100"}, matching(` *` + numberPattern + ` *%?`)}
	case timeScale:
		return []*jsonschema.Schema{{Type: "number", Minimum: "0.01", Maximum: "1000000"}, matching("auto|" + numberPattern)}
	case Factor:
		return []*jsonschema.Schema{{Type: "number", Minimum: "0", Maximum: "1000000"}}
	case quantity, padding:
		return []*jsonschema.Schema{{Type: "number", Minimum: "0"}, ofType("string")}
	case StateName:
		return []*jsonschema.Schema{oneOfWords(stateNames())}
	case located, optionalText:
		return textForms()
	case oneOrMore:
		return append(textForms(), &jsonschema.Schema{Type: "array", Items: anyOf(textForms()...)}, ofType("null"))
	case Anything:
		return append(textForms(), ofType("array"), ofType("object"))
	case Mapping:
		return []*jsonschema.Schema{ofType("object"), ofType("array"), ofType("null")}
	case fileOrInline:
		return []*jsonschema.Schema{ofType("string"), ofType("object")}
	case source:
		return append(textForms(), g.reference(reflect.TypeFor[chartSpec]()))
	case sources:
		return append(g.specialForms(reflect.TypeFor[source]()), g.plainForms(reflect.TypeFor[[]source](), constraints{})...)
	case waitOrSwitch:
		return []*jsonschema.Schema{g.reference(g.verbs.named(waitKey).keys), ofType("boolean"), oneOfWords([]string{settled})}
	}
	return nil
}

func (g *schemaGenerator) plainForms(goType reflect.Type, rules constraints) []*jsonschema.Schema {
	var collection *jsonschema.Schema
	switch goType.Kind() {
	case reflect.Bool:
		return []*jsonschema.Schema{ofType("boolean")}
	case reflect.String:
		if len(rules.enum) > 0 {
			return []*jsonschema.Schema{oneOfWords(rules.enum)}
		}
		return textForms()
	case reflect.Struct:
		collection = g.reference(goType)
	case reflect.Map:
		collection = &jsonschema.Schema{Type: "object", AdditionalProperties: g.value(goType.Elem(), constraints{})}
	case reflect.Slice:
		collection = &jsonschema.Schema{Type: "array", Items: g.value(goType.Elem(), constraints{})}
		if rules.required {
			collection.MinItems = new(uint64(1))
		}
	default:
		return []*jsonschema.Schema{{Type: "integer", Minimum: jsonNumber(rules.minimum), Maximum: jsonNumber(rules.maximum)}}
	}
	if rules.required {
		return []*jsonschema.Schema{collection}
	}
	return []*jsonschema.Schema{collection, ofType("null")}
}

func jsonNumber(number *int64) json.Number {
	if number == nil {
		return ""
	}
	return json.Number(strconv.FormatInt(*number, 10))
}

func (g *schemaGenerator) reference(goType reflect.Type) *jsonschema.Schema {
	name := strings.TrimSuffix(strings.TrimSuffix(goType.Name(), "Spec"), "Keys")
	name = strings.ToLower(name[:1]) + name[1:]
	if _, defined := g.definitions[name]; !defined {
		// Steps contain steps, so the name is taken before its definition is made.
		g.definitions[name] = nil
		g.definitions[name] = g.definition(goType)
	}
	return &jsonschema.Schema{Ref: "#/$defs/" + name}
}

func (g *schemaGenerator) definition(goType reflect.Type) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), AdditionalProperties: jsonschema.FalseSchema}
	for _, field := range reflect.VisibleFields(goType) {
		name, rules := field.Tag.Get("json"), constraintsOf(field)
		if name == "" {
			continue
		}
		property := g.value(field.Type, rules)
		property.Description = field.Tag.Get("doc")
		schema.Properties.Set(name, property)
		if rules.required {
			schema.Required = append(schema.Required, name)
		}
	}
	if goType == reflect.TypeFor[stepSpec]() {
		for _, verb := range g.verbs {
			option := &jsonschema.Schema{Required: []string{verb.Name}}
			if verb.Name == waitKey {
				option.Properties = jsonschema.NewProperties()
				option.Properties.Set(verb.Name, ofType("object"))
			} else {
				property := g.value(verb.keys, constraints{})
				property.Description = verb.Doc
				schema.Properties.Set(verb.Name, property)
			}
			schema.OneOf = append(schema.OneOf, option)
		}
	}
	return schema
}
