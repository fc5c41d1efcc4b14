package spec

import "strings"

// Expand replaces $(VAR) and $$ by Kubernetes' rules: a variable's value sees the variables before
// it, the command sees them all, and a reference to anything else stays as written. Values from
// Secrets are never expanded, and a value that takes one in becomes a secret too.
func Expand(env []EnvVar, command []string) (expandedEnv []EnvVar, expandedCommand []string) {
	known := make(map[string]EnvVar, len(env))
	for _, v := range env {
		if !v.Secret {
			v.Value, v.Secret = expand(v.Value, known)
		}
		known[v.Name] = v
		expandedEnv = append(expandedEnv, v)
	}
	for _, word := range command {
		word, _ = expand(word, known)
		expandedCommand = append(expandedCommand, word)
	}
	return expandedEnv, expandedCommand
}

// Literal escapes s so that Expand gives it back unchanged.
func Literal(s string) string { return strings.ReplaceAll(s, "$", "$$") }

func expand(s string, known map[string]EnvVar) (expanded string, usedSecret bool) {
	if !strings.Contains(s, "$") {
		return s, false
	}
	var out strings.Builder
	lastClose := strings.LastIndexByte(s, ')')
	for i := 0; i < len(s); i++ {
		switch rest := s[i:]; {
		case strings.HasPrefix(rest, "$$"):
			out.WriteByte('$')
			i++
		case strings.HasPrefix(rest, "$(") && i < lastClose:
			end := strings.IndexByte(rest, ')')
			if v, ok := known[rest[2:end]]; ok {
				out.WriteString(v.Value)
				usedSecret = usedSecret || v.Secret
			} else {
				out.WriteString(rest[:end+1])
			}
			i += end
		default:
			out.WriteByte(s[i])
		}
	}
	return out.String(), usedSecret
}
