package spec

import (
	"slices"
	"strings"
	"unicode"
)

// TypedCredentials returns the credentials that a job's commands spell out, as in --hf-token VALUE.
func TypedCredentials(job Job) (values []string) {
	for _, command := range [][]string{job.Command, job.ResumeArgs, valueOf(job.Dataset).Command, valueOf(job.Model).Command} {
		_, words := Expand(job.Env, command)
		maskArguments(words, false, func(value string) { values = append(values, value) })
	}
	return values
}

// maskArguments withholds in place the values of --NAME VALUE, --NAME=VALUE and NAME=VALUE that are
// credentials, and tells found of each. A word with spaces is also read as a shell's script.
func maskArguments(words []string, inScript bool, found func(value string)) {
	flag := ""
	for i, word := range words {
		name, value := flag, word
		if flag = ""; strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			flag = word
			continue
		}
		if before, after, assigns := strings.Cut(word, "="); assigns && !namesCredential(name) {
			name, value = before, after
		}
		head := word[:len(word)-len(value)]
		if inScript {
			value = scriptValue(name, value)
		}
		switch {
		case isCredentialArgument(name, value):
			found(value)
			words[i] = head + strings.Replace(word[len(head):], value, Withheld, 1)
		case !inScript && strings.Contains(word, " "):
			var script strings.Builder
			for line := range strings.Lines(word) {
				fields := strings.Split(line, " ")
				maskArguments(fields, true, found)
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

// argumentName spells a flag, or a dotted setting, as a variable with an underscore before it.
func argumentName(name string) string {
	return "_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(strings.TrimLeft(name, "-+")))
}

func namesCredential(name string) bool {
	return name != "" && !strings.ContainsAny(name, " /?") && IsCredential(argumentName(name))
}

// isCredentialArgument is stricter than IsCredential, since --pad-token and --sort-key decide results,
// and an export must keep them. Where the name leaves doubt, the value has to look like a key.
func isCredentialArgument(name, value string) bool {
	if !namesCredential(name) || value == Withheld || strings.HasPrefix(value, "$") ||
		slices.Contains([]string{"", "true", "false", "none", "null"}, strings.ToLower(value)) {
		return false
	}
	name = argumentName(name)
	parts := strings.Split(name, "_")
	owner, kind := parts[len(parts)-2], parts[len(parts)-1]
	switch {
	case strings.HasPrefix(name, "_USE_") || strings.HasPrefix(name, "_NO_"): // a switch, and the value may be the next argument
	case kind != "TOKEN" && strings.HasSuffix(kind, "TOKEN"): // such as --ntoken
	case kind == "KEY" && !slices.Contains([]string{"API", "ACCESS", "SECRET", "AUTH", "WANDB"}, owner):
	case kind == "TOKEN" && !slices.Contains([]string{"", "API", "ACCESS", "AUTH", "BEARER", "SESSION", "HF", "HUB", "HUGGINGFACE", "GITHUB", "WANDB"}, owner):
	default:
		return true
	}
	return looksLikeKey(value)
}

// looksLikeKey asks for 16 letters and digits in a row, which no phrase such as eval_top5_accuracy has.
func looksLikeKey(value string) bool {
	runs := strings.FieldsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(runs, func(run string) bool { return len(run) >= 16 && strings.ContainsFunc(run, unicode.IsDigit) })
}
