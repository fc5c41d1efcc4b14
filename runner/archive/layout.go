package archive

import "handcar/store"

// Members and folders of an archive, besides a folder for each part.
const (
	jobMember     = "job.json"
	metricsMember = "metrics.jsonl"
	listsFolder   = "lists"
	logsFolder    = "logs"
	outputsFolder = "outputs"
)

// listMember names the list of a part's files.
func listMember(part string) string { return listsFolder + "/" + part + ".json" }

// archiveRecord is an archive's job.json.
type archiveRecord struct {
	Job store.Job `json:"job"`
	store.Submission
	Events []store.Event `json:"events"`
}

// namedPoint is a line of an archive's metrics.jsonl.
type namedPoint struct {
	Name string `json:"name"`
	store.Point
}
