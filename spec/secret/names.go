package secret

import (
	"slices"
	"strings"
)

// IsCredential reports whether the whole value of a variable, setting or flag is a credential.
// A value may also hold one, as a URL does: Set.Mask finds those.
func IsCredential(name, value string) bool { return Judge(name, value) != None }

// Judge says how certain it is that the value is a credential. Possible is for a random value under
// a name such as DATA_KEY, which may as well be a hash that decides what a job does.
func Judge(name, value string) Certainty {
	value = strings.TrimSpace(value)
	if hasProviderFormat(value) {
		return Certain
	}
	byName := judgeName(name)
	if byName == None || isPlaceholder(value) || isSwitch(value) || isPath(value) {
		return None
	}
	if byName == Certain || byName == Likely && !isVocabulary(value) || looksRandom(value) {
		return byName
	}
	return None
}

// Expires reports whether a value is so clearly a credential that a newer one may take its place.
func Expires(name, value string) bool {
	certainty := Judge(name, value)
	return certainty == Certain || certainty == Likely && (NamesCredential(name) || looksRandom(value))
}

// NamesCredential reports whether a name leaves no doubt, as HF_TOKEN and API_KEY_2 do and SPEAKER_TOKEN does not.
func NamesCredential(name string) bool {
	certainty, words := judgeName(name), splitName(name)
	return certainty == Certain || certainty == Likely && words[len(words)-1] != "TOKEN"
}

// judgeName says what a name tells by itself. The last telling word decides.
func judgeName(name string) Certainty {
	words := splitName(name)
	for i, word := range slices.Backward(words) {
		owner := ""
		if i > 0 {
			owner = words[i-1]
		}
		certainty := judgeWord(owner, word)
		if certainty == None {
			continue
		}
		qualifiers := words[i+1:]
		switch {
		case owner == "ACCESS" && slices.Equal(qualifiers, []string{"ID"}):
			return certainty
		case slices.ContainsFunc(qualifiers, describesCredential):
			return None
		case isVerb(words[0]) && i > 0: // a switch such as --use-auth-token, which the next argument may follow
			return Possible
		case len(qualifiers) > 0 && (certainty < Certain || i == 0): // such as TOKEN_MIXER or SECRET_SAUCE
			return Possible
		case len(qualifiers) > 0: // such as HF_TOKEN_WRITE
			return Likely
		}
		return certainty
	}
	return None
}

// judgeWord judges a word of a name, given the word before it.
func judgeWord(owner, word string) Certainty {
	for _, ending := range [...]string{"PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "APIKEY"} {
		if strings.HasSuffix(word, ending) {
			return Certain
		}
	}
	for _, kind := range [...]string{"TOKEN", "KEY"} {
		if joined, ok := strings.CutSuffix(word, kind); ok && grantsAccess(joined) {
			return Certain
		}
	}
	switch word {
	case "TOKEN":
		if owner == "" || grantsAccess(owner) {
			return Certain
		} else if isTokenRole(owner) {
			return Possible
		}
		return Likely
	case "KEY":
		if grantsAccess(owner) && owner != "SESSION" {
			return Certain
		} else if isLookupRole(owner) {
			return None
		}
		return Possible
	case "PASS", "PWD", "PW":
		if hasLogin(owner) {
			return Certain
		} else if owner == "" && word == "PWD" {
			return None
		}
		return Possible
	case "PAT":
		if grantsAccess(owner) {
			return Certain
		}
		return Possible
	case "AUTHORIZATION", "BEARER", "PGPASS", "SSHPASS":
		return Certain
	case "AUTH", "CREDENTIAL", "CREDENTIALS", "CREDS", "COOKIE", "TOKENS", "KEYS", "SECRETS", "WEBHOOK":
		return Possible
	}
	if strings.HasSuffix(word, "TOKEN") {
		return Possible
	}
	return None
}

// grantsAccess lists the words that make a following KEY or TOKEN a credential.
func grantsAccess(word string) bool {
	switch word {
	case "API", "ACCESS", "SECRET", "PRIVATE", "AUTH", "OAUTH", "BEARER", "SESSION", "REFRESH", "SECURITY", "ACCOUNT",
		"LICENSE", "ENCRYPTION", "SIGNING", "SUBSCRIPTION", "DEPLOY", "BOT", "SAS",
		"HF", "HUB", "HUGGINGFACE", "GH", "GITHUB", "GITLAB", "WANDB", "KAGGLE", "OPENAI", "ANTHROPIC", "COMET", "NEPTUNE",
		"MLFLOW", "DATABRICKS", "AZURE", "AWS", "SLACK", "PYPI", "NGC":
		return true
	}
	return false
}

func hasLogin(word string) bool {
	switch word {
	case "DB", "DATABASE", "SQL", "MYSQL", "PG", "POSTGRES", "MONGO", "REDIS", "SMTP", "MAIL", "EMAIL", "FTP", "SSH",
		"USER", "ADMIN", "ROOT", "LOGIN", "PROXY", "INDEX", "REGISTRY", "DOCKER":
		return true
	}
	return grantsAccess(word)
}

// isTokenRole lists the words that make a following TOKEN one of a tokenizer's.
func isTokenRole(word string) bool {
	switch word {
	case "EOS", "BOS", "EOT", "EOD", "PAD", "PADDING", "UNK", "SEP", "CLS", "MASK", "START", "END", "STOP", "SPECIAL", "IMAGE", "VIDEO", "AUDIO",
		"PLACEHOLDER", "INITIALIZER", "TRIGGER", "CLASS", "LANG", "PREFIX", "SUFFIX", "BLANK", "DELIMITER", "FIRST", "LAST", "NEXT", "PER":
		return true
	}
	return false
}

// isLookupRole lists the words that make a following KEY an identifier, even if it is a hash.
func isLookupRole(word string) bool {
	switch word {
	case "CACHE", "SORT", "PRIMARY", "FOREIGN", "PARTITION", "SHARD", "OBJECT", "HASH", "PUBLIC", "GPG",
		"EXPERIMENT", "RUN", "DATASET", "MODEL", "CHECKPOINT", "SPLIT", "LABEL", "SAMPLE", "RNG", "PRNG":
		return true
	}
	return false
}

// describesCredential lists the words that make a name say something about a credential, as HF_TOKEN_PATH does.
func describesCredential(word string) bool {
	switch word {
	case "FILE", "PATH", "DIR", "NAME", "ID", "IDS", "ARN", "REF", "ENV", "VAR", "TYPE", "METHOD", "PROVIDER", "SOCK", "ENDPOINT", "HEADER", "REGION", "PREFIX",
		"USER", "USERNAME", "LENGTH", "LEN", "SIZE", "COUNT", "LIMIT", "TTL", "COLUMN", "FIELD", "BYTES", "HASH", "SHA256", "MD5":
		return true
	}
	return false
}

func isVerb(word string) bool {
	switch word {
	case "USE", "NO", "ASK", "ADD", "SKIP", "ENABLE", "DISABLE", "REQUIRE":
		return true
	}
	return false
}

// splitName gives the words of HF_TOKEN, --hf-token, hf.token or hfToken, in upper case.
func splitName(name string) (words []string) {
	start := 0
	for i := 0; i <= len(name); i++ {
		separates := i == len(name) || !isAlphanumeric(name[i])
		if !separates && (i == 0 || !isLower(name[i-1]) || !isUpper(name[i])) {
			continue
		}
		// API_KEY2 and API_KEY_2 are both API keys.
		if word := strings.ToUpper(name[start:i]); describesCredential(word) {
			words = append(words, word)
		} else if word = strings.TrimRight(word, "0123456789"); word != "" {
			words = append(words, word)
		}
		if start = i; separates {
			start++
		}
	}
	return words
}
