package secret

import (
	"bytes"
	"strings"
)

// format is how a provider's credentials look: a prefix, then a random body.
type format struct {
	prefix            string
	shortest, longest int
	// punctuation is what the body may hold besides letters and digits.
	punctuation string
	kind        string
}

// formats has the services that training code talks to. Lengths have some slack, since providers
// change them, and in a binary file a letter may follow.
var formats = [...]format{
	{"hf_", 30, 64, "", "a Hugging Face token"},
	{"hf_oauth_", 30, 2000, "_-.", "a Hugging Face token"},
	{"api_org_", 30, 64, "", "a Hugging Face token"},
	{"wandb_v1_", 30, 200, "_", "a W&B key"},
	{"KGAT_", 30, 64, "", "a Kaggle token"},
	{"nvapi-", 40, 200, "_-", "an NVIDIA key"},
	{"sk-", 32, 250, "_-", "an API key"},
	{"gsk_", 40, 80, "", "a Groq key"},
	{"xai-", 60, 120, "", "an xAI key"},
	{"pplx-", 40, 64, "", "a Perplexity key"},
	{"r8_", 35, 48, "", "a Replicate token"},
	{"lsv2_", 35, 80, "_", "a LangSmith key"},
	{"dapi", 32, 34, "", "a Databricks token"},
	{"ghp_", 30, 255, "", "a GitHub token"},
	{"gho_", 30, 255, "", "a GitHub token"},
	{"ghu_", 30, 255, "", "a GitHub token"},
	{"ghs_", 30, 255, "", "a GitHub token"},
	{"ghr_", 30, 255, "", "a GitHub token"},
	{"github_pat_", 50, 255, "_", "a GitHub token"},
	{"glpat-", 20, 320, "_-.", "a GitLab token"},
	{"pypi-AgE", 50, 2000, "_-", "a PyPI token"},
	{"npm_", 36, 40, "", "an npm token"},
	{"dckr_pat_", 24, 64, "_-", "a Docker token"},
	{"AKCp", 69, 70, "", "an Artifactory key"},
	{"AKIA", 16, 16, "", awsKey},
	{"ASIA", 16, 16, "", awsKey},
	{"AIza", 35, 36, "_-", "a Google API key"},
	{"ya29.", 40, 2000, "_-.", "a Google access token"},
	{"GOCSPX-", 24, 40, "_-", "a Google client secret"},
	{"dop_v1_", 64, 65, "", "a DigitalOcean token"},
	{"hvs.", 24, 200, "_-", "a Vault token"},
	{"sk_live_", 20, 120, "", "a Stripe key"},
	{"rk_live_", 20, 120, "", "a Stripe key"},
	{"SG.", 66, 67, "_-.", "a SendGrid key"},
	{"xoxb-", 24, 200, "-", "a Slack token"},
	{"xoxp-", 24, 200, "-", "a Slack token"},
	{"xapp-", 24, 200, "-", "a Slack token"},
	{"hooks.slack.com/services/", 40, 80, "/", "a Slack webhook"},
	{"discord.com/api/webhooks/", 70, 120, "/_-", "a Discord webhook"},
	{"AGE-SECRET-KEY-1", 58, 59, "", "a private key"},
	{"eyJ", 40, 8000, "_-.", webToken},
}

const (
	awsKey   = "an AWS key"
	webToken = "a JSON Web Token"
)

// matchFormat returns the kind and length of the credential that text begins with, or a length of 0.
func matchFormat(text []byte) (kind string, length int) {
	if len(text) < shortestKey {
		return "", 0
	}
	for i := range formats {
		f := &formats[i]
		if f.prefix[0] != text[0] || !bytes.HasPrefix(text, []byte(f.prefix)) {
			continue
		}
		end := len(f.prefix)
		for end < len(text) && end-len(f.prefix) <= f.longest && (isAlphanumeric(text[end]) || isOneOf(text[end], f.punctuation)) {
			end++
		}
		if body := strings.TrimRight(string(text[len(f.prefix):end]), "."); f.accepts(body) {
			return f.kind, len(f.prefix) + len(body)
		}
	}
	return "", 0
}

func (f *format) accepts(body string) bool {
	if len(body) < f.shortest || len(body) > f.longest || !looksRandom(body) {
		return false
	}
	switch {
	case f.kind == awsKey: // without a digit, it may be a peptide
		return body == strings.ToUpper(body) && !every(body, isLetter)
	case f.kind == webToken: // header, claims and signature; one part alone is only JSON in base64
		return strings.Count(body, ".") == 2 && strings.Contains(body, ".eyJ")
	case f.prefix == "hf_": // hf_ and a hash is a cache's folder
		return !isHex(body)
	}
	return true
}

func hasProviderFormat(value string) bool {
	_, length := matchFormat([]byte(value))
	return length > 0 && length == len(value) || strings.HasPrefix(value, "-----BEGIN") && len(findPrivateKeys(nil, []byte(value))) > 0
}

// longestPrivateKey is above the size of an RSA key of 16,384 bits.
const longestPrivateKey = 16 << 10

// findPrivateKeys finds the bodies of PEM blocks. Code that only names the header has none.
func findPrivateKeys(found []Match, text []byte) []Match {
	for at := range occurrences(text, "PRIVATE KEY") {
		line := text[max(at-40, 0):at]
		rest := text[at:min(at+longestPrivateKey, len(text))]
		_, body, ok := bytes.Cut(rest, []byte("-----"))
		if !ok || len(rest)-len(body) > len("PRIVATE KEY BLOCK-----") || !bytes.Contains(line, []byte("-----BEGIN ")) {
			continue
		}
		start := at + len(rest) - len(body)
		body, _, _ = bytes.Cut(body, []byte("-----"))
		first, last := -1, -1
		for from, to := range keyRuns(body) {
			if first < 0 && (from > 200 || to-from < 32 || !looksRandom(string(body[from:to]))) {
				continue
			}
			if first < 0 {
				first = from
			}
			last = to
		}
		if first < 0 {
			continue
		}
		if end := start + len(body); bytes.HasPrefix(text[end:], []byte("-----END ")) {
			last = len(bytes.TrimRight(bytes.TrimSuffix(body, []byte(`\n`)), " \t\r\n\"'")) // the last line may be short
		}
		found = append(found, Match{start + first, start + last, "a private key", Certain, true})
	}
	return found
}
