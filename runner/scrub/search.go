package scrub

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"handcar/spec/secret"
)

// Result is what a search of one file found.
type Result struct {
	// Finding says what the credential is and where, and never quotes it. It is empty if there is none.
	Finding string
	// Whole is set when the file is there only to hold credentials.
	Whole bool
	// Doubtful is set when a match may be an ordinary value that decides what a job does.
	Doubtful bool
	// Maskable is set for plain text. Masking any other file could only corrupt it.
	Maskable bool
	// MayBeData is set for any file but a script, a document or settings.
	MayBeData bool
	// Opaque is set when some of the file is packed in a way that cannot be searched.
	Opaque bool
	// AtLeast is the certainty that the search asked for.
	AtLeast secret.Certainty
	// Values are the first few credentials, which other files may hold without a name beside them.
	Values []string
}

const mostValues = 8

// File is a file to search.
type File struct {
	// Name is its slash-separated path as the user knows it, and Location where its content lies.
	Name, Location string
	// IsData marks a file of a dataset or a model.
	IsData bool
}

func (f File) ending() string { return path.Ext(strings.ToLower(f.Name)) }

// certainty asks for less in what people write by hand. Data is full of what only looks like a credential.
func (f File) certainty(size int64) secret.Certainty {
	switch f.ending() {
	case ".sh", ".bash", ".sbatch", ".slurm", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties":
	case ".py", ".ipynb", ".json", ".log", "":
		if f.IsData {
			return secret.Certain
		}
	default:
		return secret.Certain
	}
	if size > largestSettings {
		return secret.Certain
	}
	return secret.Likely
}

// headSize is how much of a file is read to tell its kind.
const headSize = 4 << 10

// Search searches a file, and whatever is packed in it.
func (s *Scrubber) Search(f File) (Result, error) {
	file, err := os.Open(f.Location)
	if err != nil {
		return Result{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Result{}, err
	}
	from := bufio.NewReaderSize(file, headSize)
	head, _ := from.Peek(headSize) // an error comes again when the rest is read
	search := &search{Scrubber: s, Result: Result{AtLeast: secret.Certain, MayBeData: true}}
	if format := packingOf(head); format != 0 {
		if search.unpack(format, packed{from, file, info.Size()}, nil) == nil {
			return search.Result, nil
		}
		// It is damaged, or only begins like that format.
		search.Opaque = true
		return search.result(search.scan(io.NewSectionReader(file, 0, info.Size()), nil))
	}
	if search.Maskable = isText(head); search.Maskable {
		search.AtLeast = f.certainty(info.Size())
		search.MayBeData = search.AtLeast == secret.Certain && f.ending() != ".md" && f.ending() != ".ipynb"
		if info.Size() < headSize || info.Size() <= largestSettings && secret.IsSettingsFile(f.Name) {
			content, err := io.ReadAll(from)
			if err != nil {
				return Result{}, err
			}
			if holdsOnlyCredentials(f.Name, content) {
				return wholeFile(f.Name, content), nil
			}
			from.Reset(bytes.NewReader(content))
		}
	}
	return search.result(search.scan(from, nil))
}

func wholeFile(name string, content []byte) Result {
	if secret.IsSettingsFile(name) {
		return Result{Finding: "a Secret or a credential in a manifest", Whole: true}
	}
	return Result{Finding: "a key", Whole: true, Values: []string{string(content)}}
}

// search is the search of one file.
type search struct {
	*Scrubber
	Result
}

func (s *search) result(err error) (Result, error) { return s.Result, err }

// scan searches a stream as it is. layers has the name of each packed file that it lies in, or "" for compression.
func (s *search) scan(from io.Reader, layers []string) error {
	var lines lineCounter
	return s.split(&lines, from, s.AtLeast, func(match secret.Match, value []byte) error {
		doubtful := match.Certainty < secret.Certain || !match.Generated
		if s.Finding == "" || doubtful && !s.Doubtful {
			if s.Finding = match.Kind + inside(layers); s.Maskable {
				s.Finding += fmt.Sprint(", line ", lines+1)
			}
		}
		if s.Doubtful = s.Doubtful || doubtful; len(s.Values) < mostValues {
			s.Values = append(s.Values, string(value))
		}
		_, err := lines.Write(value)
		return err
	})
}

func inside(layers []string) (place string) {
	for _, name := range layers {
		if name != "" {
			place = " in " + name + place
		}
	}
	return place
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}
