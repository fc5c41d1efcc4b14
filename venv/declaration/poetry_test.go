package declaration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/venv/declaration"
)

func TestPoetrysPythonBecomesARequiresPython(t *testing.T) {
	for text, want := range map[string]string{
		"^3.9": ">=3.9,<4", "~3.10": ">=3.10,==3.10.*", "~3.10.2": ">=3.10.2,==3.10.*", ">= 3.9, < 3.12": ">=3.9,<3.12", ">=3.9 <3.12": ">=3.9,<3.12",
		"~=3.10": "~=3.10", "3.11.*": "3.11.*", "*": "", "~2.7 || ^3.9": "",
	} {
		assert.Equal(t, want, declaration.PoetryPythonRange(text), text)
	}
}
