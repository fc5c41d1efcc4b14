package secret

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	base62  = letters + "0123456789"
	hex     = "0123456789abcdef"
)

// maker makes up credentials, the same ones in every run.
type maker struct{ *rand.Rand }

func newMaker(seed uint64) maker { return maker{rand.New(rand.NewPCG(seed, 1))} }

func (m maker) from(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[m.IntN(len(alphabet))]
	}
	return string(text)
}

func TestVariablesAreJudgedByNameAndValue(t *testing.T) {
	m := newMaker(1)
	for _, pair := range []string{
		"HF_TOKEN=t", "client_secret=abc", "PGPASSWORD=postgres", "WANDB_API_KEY=k", "ACCESS_KEY_ID=minio", "AWS_SECRET_ACCESS_KEY=/" + m.from(base62, 20) + "/a",
		"INDEX_APIKEY=abc", "OPENAI_API_KEY_2=abc", "HF_TOKEN_WRITE=write-access", "GITHUB_PAT=abc", "DB_PASS=admin", "MY_TOKEN=not-for-others",
		"--hf-token=abc", "accessToken=abc", "wandb.api_key=k", "SERVICE_KEY=" + m.from(hex, 32), "X_PASS=" + m.from(letters, 16), "DB_PASSWORD=$ecret1",
		"ANYTHING=hf_" + m.from(letters, 34), "EOS_TOKEN=ghp_" + m.from(base62, 36),
	} {
		name, value, _ := strings.Cut(pair, "=")
		assert.True(t, IsCredential(name, value), pair)
	}
	for _, pair := range []string{
		"LABEL_KEY=fine_label", "EXPERIMENT_KEY=resnet50_v2", "METRIC_KEY=eval_top5_accuracy", "ARCH_KEY=AutoModelForCausalLM", "KEY=val/acc", "ARCH_KEY=Llama3ForCausalLM",
		"EOS_TOKEN=<|endoftext|>", "PAD_TOKEN=endoftext", "THINK_TOKEN=<think>", "MY_TOKEN=[MASK]", "INSTANCE_TOKEN=sks", "YES_TOKEN=9891", "TURN_TOKEN=###",
		"TOKENIZERS_PARALLELISM=false", "MAX_TOKENS=4096", "EOS_TOKEN_ID=2", "TOKEN_MIXER=attention", "MONKEY=patch", "PWD=/home/me", "FORWARD_PASS=fused",
		"HF_TOKEN_PATH=token.txt", "GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json", "SSH_PRIVATE_KEY=~/.ssh/id", "USE_AUTH_TOKEN=data.txt", "HF_TOKEN=",
		"HF_HUB_DISABLE_IMPLICIT_TOKEN=1", "API_KEY=${KEY}", "CACHE_KEY=" + m.from(hex, 40), "REVISION=" + m.from(hex, 40), "DIR=hf_" + m.from(hex, 32),
	} {
		name, value, _ := strings.Cut(pair, "=")
		assert.False(t, IsCredential(name, value), pair)
	}
}

func TestCredentialsAreFoundInText(t *testing.T) {
	m := newMaker(2)
	header := func(word string) string { return "-----" + word + " OPENSSH PRIVATE" + " KEY-----" }
	for _, c := range []struct {
		text, value string
		certainty   Certainty
	}{
		{`login("@")`, "hf_" + m.from(letters, 34), Certain},
		{`"source": "x\n@\n"`, "ghp_" + m.from(base62, 36), Certain},
		{"\x1b[32m@\x1b[0m", "sk-proj-" + m.from(base62+"_-", 120), Certain},
		{"see https://host/@/simple.", "glpat-" + m.from(base62, 20), Certain},
		{"id @.", "AKIA2" + m.from(letters[26:], 15), Certain},
		{"@", "eyJ" + m.from(base62, 30) + ".eyJ" + m.from(base62, 60) + "." + m.from(base62, 43), Certain},
		{header("BEGIN") + "\n@\n" + header("END"), m.from(base62, 70) + "\nYWJj==", Certain},
		{`"` + header("BEGIN") + `\n@\n` + header("END") + `\n"`, m.from(base62, 64) + `\nYWJj==`, Certain},
		{"wandb_api_key: @\r\n", m.from(hex, 40), Certain},
		{`wandb.login(key="@")`, m.from(hex, 40), Certain},
		{"wandb login @", m.from(hex, 40), Certain},
		{`os.environ["WANDB_API_KEY"] = '@'`, m.from(hex, 40), Certain},
		{`os.environ.setdefault("COMET_API_KEY", "@")`, m.from(base62, 25), Certain},
		{`api_key: str = "@"`, m.from(base62, 32), Certain},
		{"aws_secret_access_key=@", m.from(base62+"+/", 40), Certain},
		{"AccountName=a;AccountKey=@;x", m.from(base62, 86) + "==", Certain},
		{"curl -H 'Authorization: Basic @'", m.from(base62, 28), Certain},
		{"curl -u 'me:@' host", m.from(hex, 32), Certain},
		{"train --api-key @ --lr 1", m.from(hex, 32), Certain},
		{"https://me:@@host", m.from(base62, 20), Certain},
		{`token = "@"`, m.from(hex, 32), Likely},
		{"export SERVICE_KEY=@", m.from(hex, 32), Likely},
		{`connect(password="@")`, "tr0ub4dor&3", Likely},
		{"  password: @\n", "hunter2!", Likely},
		{"postgres://me:@@host/db", "hunter2", Likely},
		{"https://me:@@host/simple", "ab/cd", Likely},
		{"https://h/f?v=2&X-Amz-Signature=@#x", m.from(hex, 64), Likely},
		{"git+https://@@host/r.git", "tok", Possible},
	} {
		text := strings.Replace(c.text, "@", c.value, 1)
		var rules Set
		assert.Equal(t, strings.Replace(c.text, "@", Withheld, 1), string(Replace([]byte(text), rules.Find([]byte(text), c.certainty))))
		assert.Empty(t, rules.Find([]byte(text), c.certainty+1), text)
	}
}

func TestProvidersKeysAreFoundWithNoNameBesideThem(t *testing.T) {
	m := newMaker(6)
	random := func(length int) string { return m.from(base62, length) }
	for range 50 {
		for _, text := range []string{
			"sk-ant-api03-" + m.from(base62+"_-", 93) + "AA", "sk-or-v1-" + m.from(hex, 64), "gsk_" + random(52), "r8_" + random(37), "dapi" + m.from(hex, 32),
			"csk-" + m.from(base62[:26]+hex[:10], 48), "tgp_v1_" + random(43), "rpa_" + random(46), "pcsk_" + random(6) + "_" + random(63), "npm_" + random(36),
			"sk_live_" + random(24), "doo_v1_" + m.from(hex, 64), "ABSK" + m.from(base62+"+/", 128), "LTAI5t" + random(18), "tskey-auth-" + random(12) + "-" + random(32),
			"glpat-aB3x-Qw_eRt5-yUiO_pL", "AIza" + m.from(base62+"_-", 35), "AKIAZ" + m.from(letters[26:], 15),
			random(3) + "8Q~" + m.from(base62+"_~.-", 33) + "a", random(52) + "JQQJ99" + random(26), m.from(base62+"+/", 76) + "+ASt" + random(6),
			"M" + random(25) + "." + random(6) + "." + random(38), "https://api.telegram.org/bot1234567890:AA" + m.from(base62+"_-", 33) + "/sendMessage",
		} {
			assert.Len(t, new(Set).Find([]byte("it was "+text+"."), Certain), 1, text)
		}
	}
}

func TestOrdinaryCodeAndDataHoldNoCredential(t *testing.T) {
	m := newMaker(3)
	for _, text := range []string{
		`from_pretrained("org/model", revision="` + m.from(hex, 40) + `", token=os.environ["HF_TOKEN"])`,
		`{"token": "` + m.from(hex, 32) + `", "sample_token": "` + m.from(hex, 32) + `", "key": "` + m.from(base62, 22) + `"}`,
		`{"eos_token": "<|reserved_special_token_250|>", "token_bytes": "` + m.from(base62, 24) + `", "secret": 3200, "Ġpassword": 120345}`,
		"torch==2.1 --hash=sha256:" + m.from(hex, 64), "cache_key = '" + m.from(hex, 40) + "'", "task-" + m.from(hex, 40), "rlhf_" + m.from(base62, 34),
		"sk-learn-compatible-estimators-for-tabular-data", "hf_" + strings.Repeat("x", 34), "hf_" + "AutoModelForSequenceClassification", "AKIA" + "IOSFODNN7EXAMPLE", "AKIAGLVDERTYKLMNPQWS",
		"LTAIGLVDERTYKLMNPQWSGH", "MultiHeadAttentionLayers.config.attention_probability_dropout", "napi_create_threadsafe_function", "pscale_factor_for_each_layer_of_the_decoder_stack",
		`password = getpass("Password: "); api_key = args.api_key2; secret=load_secret_v2(); password: Optional[str] = None`,
		`api_key="YOUR_API_KEY", password="your_password", api_key = "EMPTY", password: ${oc.env:PASSWORD}, secret = "a long story"`,
		`f"https://{user}:{password}@host" "https://me:${INDEX_TOKEN}@host" https://someone@host postgres://user:password@localhost`,
		`{"access-token": TEST_DATA_BASE64}`,
		"hf://gpt2@main ssh://git@host:22/r https://host:8080/a@b?page=2&sort_key=name https://[::1]/a@b",
		`if text.startswith("-----BEGIN RSA PRIVATE` + ` KEY-----"): return load_pem_private_key_from_string(text)`,
		"data:image/png;base64," + m.from(base62+"+/", 1<<20), m.from(base62+"-_", 1<<20), "the secret " + m.from(hex, 32),
	} {
		assert.Empty(t, new(Set).Find([]byte(text), Likely), text[:min(len(text), 200)])
	}
}

func TestKeyBytesAreThoseNamed(t *testing.T) {
	for c := range 256 {
		assert.Equal(t, strings.IndexByte(base62+"+-./_~", byte(c)) >= 0, isKeyByte(byte(c)), c)
	}
}

func TestKnownValuesAreMaskedInTheirUsualEncodings(t *testing.T) {
	var known Set
	known.AddEnviron([]string{`DB_PASSWORD=p@ss"word`, "DB=postgres://me:hunter2@host", "A_SECRET=admin", "SORT_KEY=sequence_length"})
	masked := known.Mask(`p@ss"word p%40ss%22word p@ss\"word cEBzcyJ3b3Jk hunter2 | hunter23 admin sequence_length`)
	assert.Equal(t, strings.Repeat(Withheld+" ", 5)+"| hunter23 admin sequence_length", masked)
}

func TestCredentialFilesAreKnownByTheirPlace(t *testing.T) {
	for _, file := range strings.Fields(".env a/.env.local prod.env .env~ .envrc .env-prod prod.env.bak .netrc kaggle.json a/.aws/credentials .ssh/key id_ed25519 .cache/huggingface/token") {
		assert.True(t, IsFile(file), file)
	}
	for _, file := range strings.Fields(".env.example .environment.yml gym.env.py id_ed25519.pub token tokenizer.json secrets.py aws/a.csv environment.yml") {
		assert.False(t, IsFile(file), file)
	}
	key := []byte(newMaker(4).from(hex, 40) + "\n")
	assert.True(t, IsKeyFile("a/wandb_key.txt", key))
	assert.False(t, IsKeyFile("refs/main", key))
}

func TestCredentialFilesAreReadAsPeopleWriteThem(t *testing.T) {
	m := newMaker(5)
	unnamed, alone := m.from(base62, 32), m.from(hex, 40)
	var known Set
	known.AddFile(".env", []byte("\uFEFFA_SECRET=first-one\r\nexport B_SECRET = \"second #2\" # note\nC_SECRET=third-one # note\nMODEL=resnet50_v2\n"+
		"export API="+unnamed+"\nmachine h login me password fourth-one\n"+alone+"\n"))
	assert.Equal(t, strings.Repeat(Withheld+" ", 6)+"resnet50_v2", known.Mask("first-one second #2 third-one fourth-one "+unnamed+" "+alone+" resnet50_v2"))
}

func TestSettingsThatHoldCredentialsAreKnownByTheirText(t *testing.T) {
	for text, holds := range map[string]bool{
		"apiVersion: v1\r\nkind: Secret\r\nstringData: {A: b}":                        true,
		`{"apiVersion": "v1", "kind": "Secret"}`:                                      true,
		"apiVersion: x\nenv:\n- name: HF_TOKEN # mine\n  value: abc":                  true,
		"apiVersion: x\nenv: [{value: abc, name: ACCESS_TOKEN}]":                      true,
		`{"apiVersion": "x", "env": [{"name": "API_KEY", "value": "abc"}]}`:           true,
		"--extra-index-url https://me:hunter2@example.com/simple":                     true,
		"--extra-index-url https://me:${PASSWORD}@example.com/simple":                 false,
		"tool @ git+ssh://git@example.com:22/tool@v1":                                 false,
		"apiVersion: x\nenv:\n- name: LR\n  value: 1\n- name: HF_TOKEN\n  valueFrom:": false,
		"apiVersion: x\nenv:\n- name: LABEL_KEY\n  value: fine_label":                 false,
		"apiVersion: x\nsecretRef: {name: hub}":                                       false,
	} {
		assert.Equal(t, holds, InSettings([]byte(text)), text)
	}
}

func TestPublicURLDropsLoginAndQuery(t *testing.T) {
	for uri, want := range map[string]string{
		"https://me:pw@host/a?sig=1": "https://host/a?***", "https://me:p/w?x@host/a": "https://host/a", "s3://key:secret@bucket": "s3://bucket",
		"hf://gpt2@main": "hf://gpt2@main", "hf://me:pw@org/name": "hf://org/name", "http://[::1]:80/a@b": "http://[::1]:80/a@b", "data/x": "data/x",
	} {
		assert.Equal(t, want, PublicURL(uri))
	}
}
