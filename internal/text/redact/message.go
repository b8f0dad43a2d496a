package redact

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// context is how many bytes on each side of a value say what it is.
const context = 100

var (
	// A refused update ends in a diff of the two objects.
	diff     = regexp.MustCompile(`(?s)\s(?:@@ -\d|--- \w*\n\s*\+\+\+).*`)
	userInfo = regexp.MustCompile(`://[^\s/"]+@`)
	// safeBraces are the scheduler's taints, RBAC's rules and a pattern's repeats.
	safeBraces = regexp.MustCompile(`^\{(?:[\d,]*|(?:(?:APIGroups|Resources|ResourceNames|NonResourceURLs|Verbs):\[[^\]]*\](?:, )?)+)\}`)
	taint      = regexp.MustCompile(`^\{[\w./-]+: [\w.-]*\}`)

	// These say by the words before or after it that a quotation is a name.
	beforeName = regexp.MustCompile(`(?i)(?:\b(?:user|groups?|resources?|namespaces?|webhook|fields?|version|kind|name|named|containers?|volumes?|` +
		`nodes?|pods?|stage|function|template|include|executing|class|claim|driver|image|port|account|quota|queue|flavor|sync|binding|PodSecurity|replica ?set|deployment|statefulset|daemonset|job|\w+Policy|` +
		`propert(?:y|ies)|types?|at|with|manager|clusterrole|role|rolebinding|clusterrolebinding|plugin)|fulfilled on \S+|\.(?:add|drop)=\[|groups=\[|\[\w+)[ =]?$`)
	beforeKind = regexp.MustCompile(`(?:^|[\s\[(])(?:[A-Z]\w+|[a-z]+s|secret|configmap|serviceaccount|persistentvolume(?:claim)?|\w+\.[\w.-]+) $`)
	afterKind  = regexp.MustCompile(`^ (?:not found|is invalid|is forbidden|already exists|is being deleted)`)
	// beforeRule says that it is from a schema, and not from the object.
	beforeRule = regexp.MustCompile(`(?:supported values:|must be one of|value must be|e\.g\.|validation is|should match|match pattern|securityContext\.[\w.]+ to) +$`)
	// beforeValue finds the field of a validation error.
	beforeValue = regexp.MustCompile(`(?:(\w+)(?:\[\d+\])?\.)?(\w+)(?:\[\d+\])?: (?:(?:Invalid|Unsupported|Duplicate) value|Not found): $`)
	beforeList  = regexp.MustCompile(`(?:value: |got |\bmap)$`)
	beforeLog   = regexp.MustCompile(`(?:\] | [\w.-]+=|desc = )$`)
	between     = regexp.MustCompile(`^,? *(?:or |and )?$`)
	// safeQuote is punctuation, a schema's keyword, a field or an address without a query.
	safeQuote = regexp.MustCompile(`^(?:\W{1,2}|(?:all|any|one)Of|\.?(?:spec|metadata|status|Values)(?:\.\w+|\[[\d*]+\])+|https?://[\w.:\[\]-]+(?:/[\w./-]*)?(?:\?timeout=\w+)?)$`)
)

// Message hides the values in an error or a status message that somebody else
// wrote: structures, diffs, and quotations that are not known to be names or rules.
// The words around them stay, and with them the field and the reason.
func Message(text string) string { return scan(text, false) }

// Log is Message for the log of a Kubernetes component, which puts its messages in quotes.
func Log(text string) string {
	var out strings.Builder
	for text != "" {
		end := 0
		// An entry goes on over the indented lines below it.
		for line := range strings.Lines(text) {
			if end > 0 && line[0] != '\t' && line[0] != ' ' {
				break
			}
			end += len(line)
		}
		entry, ended := strings.CutSuffix(text[:end], "\n")
		out.WriteString(logEntry(entry))
		if text = text[end:]; ended {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// Key is text that should be a key, up to where a value may have run into it, as in "password:x".
func Key(text string) string {
	if i := strings.IndexAny(text, ":= \u00A0"); i >= 0 && len(strings.Trim(text[i:], ":= \u00A0")) >= shortest {
		return text[:i] + " " + Hidden
	}
	return text
}

func logEntry(entry string) string {
	var fields map[string]any
	if !strings.HasPrefix(entry, "{") || json.Unmarshal([]byte(entry), &fields) != nil {
		return scan(entry, true)
	}
	kept := Object(fields)
	for key, value := range fields {
		if text, isText := value.(string); isText {
			kept[key] = Message(text)
		}
	}
	encoded, _ := json.Marshal(kept) // it came from JSON
	return string(encoded)
}

func scan(text string, isLog bool) string {
	if strings.Contains(text, "@") || strings.Contains(text, "+++") {
		text = userInfo.ReplaceAllString(diff.ReplaceAllString(text, " "+Hidden), "://"+Hidden+"@")
	}
	const openers = "\"'`{["
	if !strings.ContainsAny(text, openers) {
		return text
	}
	var out strings.Builder
	// A list of quotations is of one sort throughout.
	last, lastEnd := unknown, 0
	for at := 0; at < len(text); {
		next := strings.IndexAny(text[at:], openers)
		if next < 0 {
			out.WriteString(text[at:])
			break
		}
		out.WriteString(text[at : at+next])
		at += next
		before, rest := text[max(0, at-context):at], text[at:]
		length, shown := 1, rest[:1]
		switch opener := rest[0]; {
		case opener == '{':
			if shown = safeBraces.FindString(rest); shown == "" && strings.HasSuffix(before, "taint ") {
				shown = taint.FindString(rest)
			}
			if length = len(shown); length == 0 {
				length, shown = structure(rest, "{", "}"), Hidden
			}
		case opener == '[':
			if beforeList.MatchString(before) {
				length, shown = structure(rest, "[", "]"), Hidden
			}
		case opener == '\'' && before != "" && isAlphanumeric(before[len(before)-1]): // an apostrophe
		default:
			var content string
			length, content = quotation(rest)
			if isLog && opener == '"' && beforeLog.MatchString(before) {
				shown = strconv.Quote(Message(content))
				break
			}
			if at-lastEnd > len(", and ") || last == unknown || !between.MatchString(text[lastEnd:at]) {
				last = sortOf(before, content, rest[length:])
			}
			if shown, lastEnd = Hidden, at+length; last.keeps(before, content) {
				shown = rest[:length]
			}
		}
		out.WriteString(shown)
		at += length
	}
	return out.String()
}

// sort is what a quotation is known to be.
type sort int

const (
	unknown sort = iota
	name
	rule
)

func sortOf(before, content, after string) sort {
	switch {
	case beforeRule.MatchString(before):
		return rule
	case beforeName.MatchString(before), afterKind.MatchString(after) && (content == "" || beforeKind.MatchString(before)):
		return name
	}
	return unknown
}

var subscripts = regexp.MustCompile(`^/|\[\d+\]`)

func (s sort) keeps(before, content string) bool {
	if field := beforeValue.FindStringSubmatch(before); field != nil {
		return place{parent: field[1], key: field[2]}.keeps(content)
	}
	return s == rule || s == name && nameShape.MatchString(subscripts.ReplaceAllString(content, "")) || Ordinary(content) || safeQuote.MatchString(content) || pathShape.MatchString(content)
}

// quotation measures the one that text starts with. One that was cut short takes the rest.
func quotation(text string) (length int, content string) {
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && text[0] != '`':
			i++
		case text[i] == text[0] && (i+1 == len(text) || !isAlphanumeric(text[i+1])):
			content, err := strconv.Unquote(text[:i+1])
			if err != nil {
				content = text[1:i]
			}
			return i + 1, content
		}
	}
	return len(text), text[1:]
}

// structure measures the one that text starts with. Go prints values without
// escapes, so only JSON has an end to be trusted: the others reach as far as they can.
func structure(text, opener, closer string) int {
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(new(json.RawMessage)) == nil {
		return int(decoder.InputOffset())
	}
	text, _, _ = strings.Cut(text, "\n  .") // the next field in a refused apply
	if strings.Count(text, opener) > strings.Count(text, closer) {
		return len(text)
	}
	return strings.LastIndex(text, closer) + 1
}

func isLetter(b byte) bool       { return 'a' <= b|0x20 && b|0x20 <= 'z' }
func isAlphanumeric(b byte) bool { return isLetter(b) || '0' <= b && b <= '9' }
