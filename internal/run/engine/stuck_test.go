package engine

import "testing"

func TestStuckObjectsEscapeWhatYAMLMust(t *testing.T) {
	if text, err := toYAML(map[string]any{"message": "a\u009cb"}); err != nil || string(text) != `message: "a\x9Cb"`+"\n" {
		t.Errorf("got %s, %v", text, err)
	}
}
