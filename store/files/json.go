package files

import (
	"encoding/json"
	"fmt"
	"os"
)

// SaveJSON writes a value as WriteAtomic does.
func SaveJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteAtomic(path, data)
}

// LoadJSON reads a JSON file into value.
func LoadJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
