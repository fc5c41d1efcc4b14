package lineage

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"handcar/runner/outputs"
	"handcar/store/files"
)

// folderLinks returns the links from one folder of these outputs to another, such as checkpoints/last, by
// which a script finds the checkpoint to go on from. The outputs are given by their places in the project.
func folderLinks(places map[string]outputs.File) (links files.Tree) {
	placeOf := map[string]string{}
	for place, output := range places {
		for location := output.Location; filepath.IsLocal(place) && path.Base(place) == path.Base(location); {
			place, location = path.Dir(place), path.Dir(location)
			placeOf[location] = place
		}
	}
	taken := map[string]bool{}
	for _, place := range placeOf {
		taken[place] = true
	}
	for folder, place := range placeOf {
		entries, _ := os.ReadDir(folder) // its outputs have just been read
		for _, entry := range entries {
			if entry.Type() != fs.ModeSymlink {
				continue
			}
			name := path.Join(place, entry.Name())
			target, _ := filepath.EvalSymlinks(folder + "/" + entry.Name()) // a broken link leads to no outputs
			if _, isFile := places[name]; placeOf[target] != "" && !isFile && !taken[name] {
				text, _ := filepath.Rel(place, placeOf[target]) // both are relative
				links, taken[name] = append(links, files.File{Path: name, Symlink: text}), true
			}
		}
	}
	return links
}
