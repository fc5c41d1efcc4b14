package secret

import (
	"bytes"
	"strings"
	"sync"
)

// format is how a provider's credentials look: a prefix, then a random body.
type format struct {
	prefix            string
	shortest, longest int
	// punctuation is what the body may hold besides letters and digits.
	punctuation string
	kind        string
}

// formats has the services that training code talks to. Most prefixes, alphabets and lengths are facts from the rules of
// Betterleaks 1.10, which succeeds Gitleaks. Lengths have some slack, since providers change them, and in a binary file
// a letter may follow.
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
	{"csk-", 48, 50, "", "a Cerebras key"},
	{"tgp_v1_", 40, 64, "_-", "a Together key"},
	{"rpa_", 44, 64, "", "a RunPod key"},
	{"pcsk_", 60, 80, "_", "a Pinecone key"},
	{"llx-", 44, 54, "", "a LlamaCloud key"},
	{"sk_car_", 20, 32, "_", "a Cartesia key"},
	{"apify_api_", 34, 40, "", "an Apify token"},
	{"pnu_", 36, 38, "", "a Prefect key"},
	{"vck_", 56, 58, "_-", "a Vercel key"},
	{"vcp_", 56, 58, "_-", "a Vercel key"},
	{"sb_secret_", 30, 40, "_-", "a Supabase key"},
	{"sbp_", 40, 42, "_-", "a Supabase key"},
	{"napi_", 64, 66, "", "a Neon key"},
	{"pscale_", 35, 72, "_-.", "a PlanetScale key"},
	{"mdb_sa_sk_", 40, 42, "_-", "a MongoDB key"},
	{"essu_", 60, 200, "_-", "an Elastic key"},
	{"dapi", 32, 34, "", "a Databricks token"},
	{"ghp_", 30, 255, "", "a GitHub token"},
	{"gho_", 30, 255, "", "a GitHub token"},
	{"ghu_", 30, 255, "", "a GitHub token"},
	{"ghs_", 30, 255, "", "a GitHub token"},
	{"ghr_", 30, 255, "", "a GitHub token"},
	{"github_pat_", 50, 255, "_", "a GitHub token"},
	{"glpat-", 20, 320, "_-.", "a GitLab token"},
	{"gldt-", 20, 320, "_-.", "a GitLab token"},
	{"glrt-", 20, 320, "_-.", "a GitLab token"},
	{"glcbt-", 22, 320, "_-.", "a GitLab token"},
	{"glptt-", 40, 42, "", "a GitLab token"},
	{"gloas-", 64, 66, "_-", "a GitLab token"},
	{"ATAT", 100, 250, "_-", "an Atlassian token"},
	{"BBDC-", 32, 80, "+/", "a Bitbucket token"},
	{"CCIPAT_", 63, 65, "_", "a CircleCI token"},
	{"bkua_", 40, 55, "", "a Buildkite token"},
	{"pypi-AgE", 50, 2000, "_-", "a PyPI token"},
	{"npm_", 36, 40, "", "an npm token"},
	{"dckr_pat_", 24, 64, "_-", "a Docker token"},
	{"dckr_oat_", 24, 64, "_-", "a Docker token"},
	{"cmVmdGtu", 56, 57, "", "an Artifactory key"},
	{"AKCp", 68, 71, "", "an Artifactory key"},
	{"AKIA", 16, 16, "", awsKey},
	{"ASIA", 16, 16, "", awsKey},
	{"ABSK", 109, 272, "+/", "an Amazon Bedrock key"},
	{"bedrock-api-key-", 100, 4000, "+/", "an Amazon Bedrock key"},
	{"LTAI", 17, 22, "", alibabaKey},
	{"AQ.Ab8RN6", 44, 46, "_-", "a Google API key"},
	{"AIza", 35, 36, "_-", "a Google API key"},
	{"ya29.", 40, 2000, "_-.", "a Google access token"},
	{"GOCSPX-", 24, 40, "_-", "a Google client secret"},
	{"dop_v1_", 64, 65, "", "a DigitalOcean token"},
	{"doo_v1_", 64, 65, "", "a DigitalOcean token"},
	{"dor_v1_", 64, 65, "", "a DigitalOcean token"},
	{"cfut_", 48, 49, "", "a Cloudflare token"},
	{"cfat_", 48, 49, "", "a Cloudflare token"},
	{"HRKU-", 58, 62, "_-", "a Heroku key"},
	{"tskey-", 24, 80, "_-", "a Tailscale key"},
	{"sha256~", 43, 44, "_-", "an OpenShift token"},
	{"pul-", 40, 41, "", "a Pulumi token"},
	{"dp.pt.", 43, 44, "", "a Doppler token"},
	{"ops_eyJ", 250, 2000, "+/", "a 1Password token"},
	{"glsa_", 41, 42, "_", "a Grafana token"},
	{"glc_", 40, 400, "+/", "a Grafana token"},
	{"sntrys_", 60, 400, "+/_", "a Sentry token"},
	{"sntryu_", 64, 65, "", "a Sentry token"},
	{"ntn_", 46, 48, "", "a Notion token"},
	{"lin_api_", 40, 41, "", "a Linear key"},
	{"hvb.", 130, 320, "_-", "a Vault token"},
	{"hvs.", 24, 200, "_-", "a Vault token"},
	{"sk_live_", 20, 120, "", "a Stripe key"},
	{"rk_live_", 20, 120, "", "a Stripe key"},
	{"sk_test_", 20, 120, "", "a Stripe key"},
	{"rk_test_", 20, 120, "", "a Stripe key"},
	{"xkeysib-", 81, 82, "-", "a Brevo key"},
	{"SG.", 66, 67, "_-.", "a SendGrid key"},
	{"xoxb-", 24, 200, "-", "a Slack token"},
	{"xoxp-", 24, 200, "-", "a Slack token"},
	{"xoxc-", 24, 200, "-", "a Slack token"},
	{"xoxe-", 24, 200, "-", "a Slack token"},
	{"xapp-", 24, 200, "-", "a Slack token"},
	{"hooks.slack.com/services/", 40, 80, "/", "a Slack webhook"},
	{"hooks.slack.com/workflows/", 40, 120, "/", "a Slack webhook"},
	{"hooks.slack.com/triggers/", 40, 120, "/", "a Slack webhook"},
	{"discordapp.com/api/webhooks/", 70, 120, "/_-", "a Discord webhook"},
	{"discord.com/api/webhooks/", 70, 120, "/_-", "a Discord webhook"},
	{"AGE-SECRET-KEY-1", 58, 59, "", "a private key"},
	{"eyJ", 40, 8000, "_-.", webToken},
}

const (
	awsKey     = "an AWS key"
	alibabaKey = "an Alibaba Cloud key"
	webToken   = "a JSON Web Token"
)

var formatsByInitial = sync.OnceValue(func() (index *[256][]*format) {
	index = new([256][]*format)
	for i := range formats {
		index[formats[i].prefix[0]] = append(index[formats[i].prefix[0]], &formats[i])
	}
	return index
})

// matchFormat returns the kind and length of the credential that text begins with, or a length of 0.
func matchFormat(text []byte) (kind string, length int) {
	if len(text) < shortestKey {
		return "", 0
	}
	for _, f := range formatsByInitial()[text[0]] {
		if f.prefix[1] != text[1] || !bytes.HasPrefix(text, []byte(f.prefix)) {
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
	return matchUnprefixed(text)
}

// matchUnprefixed is for the formats whose mark lies in their middle.
func matchUnprefixed(text []byte) (kind string, length int) {
	// run gives the length of the letters, digits and punctuation from start on.
	run := func(start int, punctuation string) (n int) {
		for start+n < len(text) && n < 100 && (isAlphanumeric(text[start+n]) || isOneOf(text[start+n], punctuation)) {
			n++
		}
		return n
	}
	has := func(at int, mark string) bool { return at < len(text) && bytes.HasPrefix(text[at:], []byte(mark)) }
	switch {
	case isDigit(text[3]) && has(4, "Q~"):
		if n := run(0, "_~.-"); n >= 37 && n <= 41 {
			kind, length = "an Azure client secret", min(n, 40)
		}
	case has(52, "JQQJ99"): // OpenAI, Cognitive Services, DevOps and the like
		if n := run(0, ""); n >= 84 && n <= 88 {
			kind, length = "an Azure key", n
		}
	case has(76, "+ASt"):
		if run(0, "+/") == 86 {
			kind, length = "an Azure storage key", 86
		}
	case isOneOf(text[0], "MNO"): // the bot's number in base64, a time and a signature
		if id := run(0, ""); id >= 24 && id <= 26 && has(id, ".") && run(id+1, "_-") == 6 && has(id+7, ".") {
			if n := run(id+8, "_-"); n >= 27 && n <= 38 && isBody(string(text[id+8:id+8+n])) {
				kind, length = "a Discord token", id+8+n
			}
		}
	}
	if length == 0 || !isBody(string(text[:length])) {
		return "", 0
	}
	return kind, length
}

const telegramLength = 35

// isTelegramToken reports whether a run of key bytes is what follows a bot's number and a colon.
func isTelegramToken(before, run []byte) bool {
	const leastDigits = 8
	if run[0] != 'A' || run[1] != 'A' {
		return false
	}
	run, _, _ = bytes.Cut(run, []byte("/")) // it stands in the path of each request
	number, follows := bytes.CutSuffix(before, []byte(":"))
	return follows && len(bytes.TrimRight(run, ".")) == telegramLength &&
		len(number) >= leastDigits && every(string(number[len(number)-leastDigits:]), isDigit) && isBody(string(run))
}

// isBody asks less than looksRandom, since the format has spoken already, and punctuation may cut a key into runs
// that could be words. Unlike words, it changes all the time between capitals, small letters and digits.
func isBody(body string) bool {
	changes := 0
	for i := 1; i < len(body); i++ {
		if isUpper(body[i-1]) != isUpper(body[i]) || isLower(body[i-1]) != isLower(body[i]) {
			changes++
		}
	}
	return looksRandom(body) || changes*5 >= len(body)*2 && body != strings.ToLower(body) && body != strings.ToUpper(body) && !strings.Contains(body, "EXAMPLE")
}

func (f *format) accepts(body string) bool {
	if len(body) < f.shortest || len(body) > f.longest || !isBody(body) {
		return false
	}
	switch {
	case f.kind == awsKey: // without a digit, it may be words, or a peptide, which lacks five of the letters
		return body == strings.ToUpper(body) && (!every(body, isLetter) || f.prefix == "AKIA" && strings.ContainsAny(body, "BJOUZ"))
	case f.kind == alibabaKey: // this may be a peptide too
		return !every(body, isUpper)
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
