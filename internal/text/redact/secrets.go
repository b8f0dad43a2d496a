package redact

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// shortest is the length of the shortest value that is looked for. Shorter ones turn up in any text by chance.
const shortest = 6

// unmistakable is the length from which the start of a value counts as the value.
const unmistakable = 50

// Secrets knows the values of a user's input that the allow-list does not have, to
// hide them where a webhook, a controller or a command repeats them in its own words.
// It is for output only: hiding a word must never change a decision. It is safe for
// concurrent use. The zero value knows nothing, and so do Hide and Object of nil.
type Secrets struct {
	mu sync.RWMutex
	// values are filed under their first bytes.
	values map[string][]string
	known  map[string]bool
	// public has the words of what is shown anyway, and literals the text that rules compare with.
	public, literals map[string]bool
}

// common are the words of Kubernetes' messages and ours. They are no secrets, and hiding them would garble those.
var common = setOf(`account active address admission always apiserver available background backoff cluster command complete completed condition
	config configmap conflict connection container containers control controller controllers create created daemonset default degraded delete deleted
	denied deployment deployments disabled enabled errors events exceeded expected external failed failure finalizer finalizers forbidden foreground
	healthy immutable initializing install insufficient internal invalid kubeconfig kubectl kubelet kubernetes labels leader limits localhost manager
	memory message metadata metrics missing namespace namespaces network object objects operator output pending policy process progress reason
	reconcile refused replace replica replicas replicaset request requests required resource resources restart running scalesim scenario schedule scheduled
	scheduler secret secrets selector server service started statefulset status stopped storage succeeded suspended system target template
	terminating timeout unknown unschedulable update updated version volume waiting warning webhook worker workers workload`)

func isCommon(word string) bool { return common[strings.ToLower(word)] }

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func add(set *map[string]bool, item string) {
	if *set == nil {
		*set = map[string]bool{}
	}
	(*set)[item] = true
}

// ruleGroups hold schemas, permissions and policies, whose text is there to be quoted in refusals.
var ruleGroups = setOf("apiextensions.k8s.io admissionregistration.k8s.io rbac.authorization.k8s.io kwok.x-k8s.io")

// Learn takes in an object, a part of one or a chart's values.
func (s *Secrets) Learn(value any) {
	if object, isObject := value.(map[string]any); isObject {
		apiVersion, _ := object["apiVersion"].(string)
		if group, _, _ := strings.Cut(apiVersion, "/"); ruleGroups[group] {
			value = map[string]any{"metadata": object["metadata"]}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.learn(place{}, value, false)
}

func (s *Secrets) learn(at place, value any, inVariables bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if at := at.child(key); key != "managedFields" && !at.inStatus {
				s.learn(at, child, inVariables || at.isVariables(child))
			}
		}
	case []any:
		for _, item := range value {
			s.learn(at, item, inVariables)
		}
	case string:
		if at.keeps(value) && (!inVariables || at.key == "name") || at.key == "key" && strings.HasSuffix(at.parent, "KeyRef") {
			s.allow(value)
			return
		}
		s.withhold(value)
		if at.parent == "data" {
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
				s.withhold(string(decoded))
			}
		}
	}
}

// LearnCommand takes in a program's arguments. Those that no flag introduces are mostly names, which its errors need.
func (s *Secrets) LearnCommand(args []string) {
	for i, arg := range args {
		switch {
		case i == 0:
			s.Allow(arg)
		case strings.HasPrefix(args[i-1], "-") || !wordShape.MatchString(arg):
			s.Withhold(arg)
		}
	}
}

// Withhold takes in a value that is not part of an object, such as a command's variable.
func (s *Secrets) Withhold(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withhold(value)
}

var (
	pathShape    = regexp.MustCompile(`^(?:\.\.?(?:/[\w.@+-]+)+|/(?:[a-z]+|Users)(?:/[\w.@+-]+)+)/?$`)
	lettersShape = regexp.MustCompile(`^[A-Za-z ]+$`)
	flagShape    = regexp.MustCompile(`^--?[a-zA-Z][\w.-]*(?:=|$)`)
	// part finds what may be repeated by itself: the value of a setting, and a URL's password.
	part = regexp.MustCompile(`\w=["']?([^\s"'&;,]+)|://[^\s:/]*:([^\s@]+)@`)
)

func (s *Secrets) withhold(value string) {
	value = strings.TrimSpace(value[len(flagShape.FindString(value)):])
	if len(value) < shortest || s.known[value] || Ordinary(value) || pathShape.MatchString(value) {
		return
	}
	encoded, _ := json.Marshal(value) // text always has a JSON form
	quoted := strconv.Quote(value)
	forms := []string{value, string(encoded[1 : len(encoded)-1]), quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value))}
	for _, match := range part.FindAllStringSubmatch(value, -1) {
		if found := match[1] + match[2]; !Ordinary(found) && !pathShape.MatchString(found) {
			forms = append(forms, found)
		}
	}
	// In a file or a script, a word of letters and digits is more likely a key than prose.
	for _, word := range words(value) {
		if len(word) > shortest && strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsLetter) {
			forms = append(forms, word)
		}
	}
	if s.values == nil {
		s.values = map[string][]string{}
	}
	for _, form := range forms {
		if len(form) >= shortest && !s.known[form] {
			add(&s.known, form)
			s.values[form[:shortest]] = append(s.values[form[:shortest]], form)
		}
	}
}

// Allow takes in a name that is shown anyway. A value made only of its words is not hidden.
func (s *Secrets) Allow(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if nameShape.MatchString(text) {
		s.allow(text)
	}
}

func (s *Secrets) allow(text string) {
	for _, word := range words(text) {
		add(&s.public, word)
	}
}

var literal = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)

// AllowLiterals takes in a rule's expression. Objects keep the text that it compares with.
func (s *Secrets) AllowLiterals(expression string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, match := range literal.FindAllStringSubmatch(expression, -1) {
		add(&s.literals, match[1]+match[2])
	}
}

func (s *Secrets) isLiteral(text string) bool {
	if s == nil {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.literals[text]
}

func (s *Secrets) isPublic(value string) bool {
	all := words(value)
	return s.literals[value] || len(all) > 0 && !slices.ContainsFunc(all, func(word string) bool { return !s.public[word] && !isCommon(word) })
}

// Harmless reports whether text can be shown wherever it came from: it is ordinary, a path, or too short to be a password.
func Harmless(text string) bool {
	return Ordinary(text) || pathShape.MatchString(text) || len(text) < shortest && (lettersShape.MatchString(text) || versionShape.MatchString(text))
}

// Shows reports whether a value is harmless, or is shown anyway.
func (s *Secrets) Shows(value string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return Harmless(value) || s.isPublic(value)
}

// Hide replaces each value that was taken in, wherever text has it.
func (s *Secrets) Hide(text string) string {
	if s == nil {
		return text
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var out strings.Builder
	done := 0
	for at := 0; len(s.values) > 0 && at+shortest <= len(text); at++ {
		for _, value := range s.values[text[at:at+shortest]] {
			if end := at + found(text, at, value); end > max(at, done) && !s.isPublic(value) {
				if at >= done { // or else it overlaps the one before
					out.WriteString(text[done:at] + Hidden)
				}
				done = end
			}
		}
	}
	return out.String() + text[done:]
}

// found is the length of the value in text at that place, where it may have been cut short. It is 0 inside a longer word.
func found(text string, at int, value string) int {
	rest, n := text[at:], 0
	for n < len(value) && n < len(rest) && rest[n] == value[n] {
		n++
	}
	if n < min(len(value), unmistakable) && !strings.HasPrefix(rest[n:], "...") {
		return 0
	}
	inWord := at > 0 && isLetter(text[at-1]) && (at < 2 || text[at-2] != '\\') || n < len(rest) && isLetter(rest[n])
	if inWord && wordShape.MatchString(value) {
		return 0
	}
	return n
}

// MapTexts copies a value that came from JSON or YAML, with each text in it changed.
func MapTexts(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = MapTexts(item, change)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, child := range value {
			fields[key] = MapTexts(child, change)
		}
		return fields
	}
	return value
}

var fingerprintShape = regexp.MustCompile(`^\(hidden [0-9a-f]{8}\)$`)

// Fingerprint stands for a parameter's value, so that results can be told apart without
// holding it. It is slow to compute and short, which makes guessing costly and inexact.
func Fingerprint(name, value string) string {
	if IsFingerprint(value) {
		return value
	}
	sum, _ := pbkdf2.Key(sha256.New, value, []byte("scalesim parameter "+name), 100_000, 16) // these sizes are valid
	return fmt.Sprintf("(hidden %x)", sum[:4])
}

// IsFingerprint reports whether text is a result of Fingerprint.
func IsFingerprint(text string) bool { return fingerprintShape.MatchString(text) }
