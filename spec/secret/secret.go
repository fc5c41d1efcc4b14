// Package secret holds every rule about what is a credential.
//
//   - IsCredential judges a variable, setting or flag by its name and value together, so that
//     HF_TOKEN=… is one and LABEL_KEY=fine_label is not.
//   - IsFile and IsFolder know the places where tools keep credentials.
//   - A Set finds credentials in text: the values that it was told, and any that has a provider's
//     format, stands in a URL, or is assigned to a credential's name.
//
// The simplest use masks a message:
//
//	var known secret.Set
//	known.AddEnviron(os.Environ())
//	fmt.Println(known.Mask(message))
//
// Nothing here is built at start-up, and text is searched without regular expressions, which would
// be too slow for a dataset.
package secret

// Withheld stands where a credential was. It is valid inside a URL.
const Withheld = "**withheld**"

// Certainty says how strong the evidence for a credential is. The more harm a false alarm does, the
// more a caller asks for.
type Certainty int

const (
	// None is for an ordinary value.
	None Certainty = iota
	// Possible is enough where a false alarm only hides a word, as in a log.
	Possible
	// Likely is enough in code and settings.
	Likely
	// Certain is what ordinary data does not hold by chance.
	Certain
)

// Match is a credential at text[Start:End].
type Match struct {
	Start, End int
	// Kind describes it to the user, as in "a GitHub token", and never quotes it.
	Kind      string
	Certainty Certainty
	// Generated is set for a random value. One that a person chose may also be an ordinary word.
	Generated bool
}
