package store

// Slurm is the part of the record of a job that trains on a Slurm cluster, whose login node has the record.
type Slurm struct {
	Cluster SlurmCluster `json:"cluster"`
	// ID is Slurm's number for the job, and Nodes is where it last ran. A resume gives it a new number.
	ID    string `json:"id,omitempty"`
	Nodes string `json:"nodes,omitempty"`
	// Handover is set while Slurm has the job. It is the ID of the attempt that submitted it.
	Handover string `json:"handover,omitempty"`
	// Requeues counts the times that Slurm has put the job back in its queue since then.
	Requeues int `json:"requeues,omitempty"`
	// EndedAt tells Move when the job ended on its nodes, which the login node may learn much later.
	EndedAt Time `json:"-"`
}

// SlurmCluster lets any later command reach the cluster, whatever its own shell has loaded.
type SlurmCluster struct {
	// Bin is the folder of Slurm's programs, and Conf the submitter's SLURM_CONF.
	Bin  string `json:"bin"`
	Conf string `json:"conf,omitempty"`
}

// Reasons of a job on Slurm.
const (
	ReasonWaitingInSlurm = "WaitingInSlurm"
	ReasonRequeued       = "Requeued"
	ReasonCancelled      = "Cancelled"
	ReasonPreempted      = "Preempted"
	ReasonNodeFailure    = "NodeFailure"
)

// InSlurm reports whether Slurm has the job, waiting or running.
func (j *Job) InSlurm() bool { return j.Slurm != nil && j.Slurm.Handover != "" }

// isInSlurm is InSlurm in SQL.
const isInSlurm = `json_extract(detail, '$.slurm.handover') != ''`

// Slurm is the folder of what this home's Slurm jobs share. A home that never had one has no such folder.
func (h Home) Slurm() string { return h.path("slurm") }
