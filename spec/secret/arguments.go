package secret

import "strings"

// MaskArguments withholds in place the credentials among a command's words, given as --NAME VALUE,
// --NAME=VALUE or NAME=VALUE, and tells found of each. It goes by position, so it also finds a value
// that is too short to search for. A word with spaces is also read as a shell's script.
func MaskArguments(words []string, found func(name, value string)) { maskWords(words, false, found) }

func maskWords(words []string, inScript bool, found func(name, value string)) {
	flag := ""
	for i, word := range words {
		name, value := flag, word
		if flag = ""; strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			flag = word
			continue
		}
		if before, after, assigns := strings.Cut(word, "="); assigns && judgeName(name) == None {
			name, value = before, after
		}
		head := word[:len(word)-len(value)]
		if inScript {
			value = scriptValue(name, value)
		}
		switch {
		case !strings.ContainsAny(name, " /?") && IsCredential(name, value):
			found(name, value)
			words[i] = head + strings.Replace(word[len(head):], value, Withheld, 1)
		case !inScript && strings.Contains(word, " "):
			var script strings.Builder
			for line := range strings.Lines(word) {
				fields := strings.Split(line, " ")
				maskWords(fields, true, found)
				script.WriteString(strings.Join(fields, " "))
			}
			words[i] = script.String()
		}
	}
}

// scriptValue takes off a shell's quotes. It returns nothing for what may be another language's code.
func scriptValue(name, text string) string {
	value := strings.Trim(strings.TrimRight(text, ";&\r\n"), `"'`)
	if strings.ContainsAny(value, "([{") || !strings.HasPrefix(name, "-") && name != strings.ToUpper(name) {
		return ""
	}
	return value
}
