package spec

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ValidateID checks a job's name, and its namespace if it has one, by Kubernetes' rules. Both are
// then safe as folder names.
func ValidateID(id ID) error {
	if err := checkNamespace(cmp.Or(id.Namespace, DefaultNamespace)); err != nil {
		return err
	}
	return checkJobName(id.Name)
}

func checkNamespace(namespace string) error {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return Invalid("%q cannot name a namespace; use up to 63 lower-case letters, digits and inner hyphens, such as %q", namespace, nameStem(namespace))
	}
	return nil
}

func checkJobName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 {
		return Invalid("%q cannot name a job; use up to 63 lower-case letters, digits and inner hyphens, starting with a letter, such as %q", name, nameStem(name))
	}
	return nil
}

const maxNameDigits = 8

// GenerateName returns a valid name with a random end, such as tune-7f3a. It may be taken already:
// call again with the number of tries so far, and the end grows so that names never run out.
func (m *Manifest) GenerateName(tries int) string {
	stem := m.ObjectMeta.GenerateName
	if t := m.Spec.Trainer; stem == "" && t != nil && len(t.Command) > 0 {
		program := t.Command[max(0, slices.IndexFunc(t.Command, isScript))]
		stem = strings.TrimSuffix(path.Base(program), path.Ext(program))
	}
	digits := min(4+tries, maxNameDigits)
	return fmt.Sprintf("%s-%0*x", nameStem(stem), digits, rand.N(int64(1)<<(4*digits)))
}

// nameStem makes a valid job name of any text, with room for GenerateName's ending.
func nameStem(s string) string {
	words := strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	if len(words) == 0 || words[0][0] < 'a' {
		words = slices.Insert(words, 0, "job")
	}
	stem := strings.Join(words, "-")
	return strings.TrimRight(stem[:min(len(stem), validation.DNS1035LabelMaxLength-1-maxNameDigits)], "-")
}
