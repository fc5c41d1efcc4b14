package secret

import (
	"strconv"
	"strings"
)

func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return isLower(c | 0x20) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }

func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// every reports whether all of the text's bytes pass the test.
func every(text string, test func(byte) bool) bool {
	for i := range len(text) {
		if !test(text[i]) {
			return false
		}
	}
	return true
}

func isHex(text string) bool {
	return every(text, func(c byte) bool { return isDigit(c) || isOneOf(c, "abcdef-") })
}

// IsDistinctive reports whether a value can be searched for. Short values, words and numbers, such as
// "admin" or "4096", cannot: ordinary text holds them too.
func IsDistinctive(value string) bool {
	return (len(value) >= 9 || len(value) >= shortestKnown && !every(value, isLetter) && !isNumber(value)) && !isPlaceholder(value)
}

// isPlaceholder reports whether a value only stands for a credential, as ${TOKEN}, {token}, <your key> and xxxx do.
func isPlaceholder(value string) bool {
	if value == "" || value == "%s" || strings.Contains(value, Withheld) || len(value) > 2 && strings.Trim(value, "*xX.") == "" {
		return true
	}
	if name, ok := strings.CutPrefix(value, "$"); ok && name != "" {
		isName := func(c byte) bool { return isLetter(c) || c == '_' }
		return isOneOf(name[0], "{(") || name == strings.ToUpper(name) && isName(name[0]) || every(name, isName)
	}
	switch value[:1] + value[len(value)-1:] {
	case "{}", "<>", "%%":
		return !looksRandom(value)
	}
	return strings.HasPrefix(value, "%(")
}

func isSwitch(value string) bool {
	switch strings.ToLower(value) {
	case "true", "false", "yes", "no", "on", "off", "none", "null", "0", "1":
		return true
	}
	return false
}

// isPath reports whether a value names a file. Base64 may begin with a slash too.
func isPath(value string) bool {
	if strings.HasPrefix(value, "/") {
		return strings.Count(value, "/") > 1 && (strings.ContainsAny(value, "._-") || !looksRandom(value))
	}
	return strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../")
}

// isVocabulary reports whether a value could be a tokenizer's token or its number: 50256, sks, [MASK], ###.
func isVocabulary(value string) bool {
	return isNumber(value) && len(value) < 10 || len(value) <= 8 && every(value, isLetter) ||
		isOneOf(value[0], "<[") || value[0] >= 0x80 || len(value) < 6 || every(value, func(c byte) bool { return !isAlphanumeric(c) })
}

func isNumber(value string) bool {
	_, err := strconv.ParseFloat(value, 64)
	return err == nil
}

// shortestKey is the length from which letters and digits in a row are taken to be generated.
const shortestKey = 16

// looksRandom tells a generated value from words and numbers, such as eval_top5_accuracy or AutoModelForCausalLM.
func looksRandom(value string) bool {
	if strings.Contains(value, "EXAMPLE") || strings.Contains(strings.ToLower(value), "xxxxxx") {
		return false
	}
	if len(value) == 36 && strings.Count(value, "-") == 4 && isHex(strings.ToLower(value)) {
		return true // a UUID
	}
	length, breaks := 0, 0
	for run := range strings.FieldsFuncSeq(value, func(r rune) bool { return r >= 0x80 || !isAlphanumeric(byte(r)) }) {
		if len(run) >= shortestKey && !every(run, isDigit) && !isPronounceable(run) {
			return true
		}
		length, breaks = length+len(run), breaks+wordBreaks(run)
	}
	// Punctuation may cut base64 or a generated password into short runs.
	mixedCase := value != strings.ToLower(value) && value != strings.ToUpper(value)
	return mixedCase && length >= 10 && breaks*3 >= length
}

// wordBreaks counts the places where a word of a camel-case name would end.
func wordBreaks(run string) (breaks int) {
	for i := 1; i < len(run); i++ {
		if isDigit(run[i-1]) != isDigit(run[i]) || isLower(run[i-1]) && isUpper(run[i]) {
			breaks++
		}
	}
	return breaks
}

// isPronounceable reports whether a run of letters and digits could be words. A fifth of random letters are vowels,
// and twice as many of English ones.
func isPronounceable(run string) bool {
	if run == strings.ToUpper(run) { // words in capitals have underscores between them
		return false
	}
	vowels, digits, capitals, consonantsInRow := 0, 0, 0, 0
	for _, c := range []byte(run) {
		if isUpper(c) {
			capitals++
		}
		if isDigit(c) {
			digits++
		} else if isOneOf(c|0x20, "aeiouy") {
			vowels, consonantsInRow = vowels+1, 0
		} else if consonantsInRow++; consonantsInRow > 5 {
			return false
		}
	}
	// Only a name in camel case has a number in it, as Llama3ForCausalLM does.
	return digits <= 2 && (digits == 0 || isUpper(run[0])) &&
		vowels*10 >= len(run)*3 && capitals <= 4+len(run)/8 && wordBreaks(run)*4 <= len(run)
}
