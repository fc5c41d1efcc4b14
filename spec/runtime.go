package spec

import "encoding/json"

// Kinds of stored object.
const (
	KindClusterRuntime = "ClusterTrainingRuntime"
	KindRuntime        = "TrainingRuntime"
	KindRuntimeClass   = "RuntimeClass"
	KindSecret         = "Secret"
)

// Policy is how a runtime starts its nodes.
type Policy string

// The policies of Kubeflow's mlPolicy that Handcar runs.
const (
	PolicyNone    Policy = ""
	PolicyTorch   Policy = "torch"
	PolicyJAX     Policy = "jax"
	PolicyXGBoost Policy = "xgboost"
	PolicyMPI     Policy = "mpi"
)

// Runtime is a validated TrainingRuntime or ClusterTrainingRuntime.
type Runtime struct {
	ID
	Kind      string   `json:"kind"`
	Framework string   `json:"framework"`
	Policy    Policy   `json:"policy,omitempty"`
	Packages  []string `json:"packages,omitempty"`
	// Class is the runtimeClassName of the trainer's pods.
	Class   string `json:"class,omitempty"`
	Builtin bool   `json:"builtin,omitempty"`
	// Manifest is the Kubeflow object, as JSON.
	Manifest json.RawMessage `json:"manifest,omitempty"`
}

// RuntimeClass is a node.k8s.io/v1 RuntimeClass: what each node costs beyond its own request.
type RuntimeClass struct {
	Name     string    `json:"name"`
	Handler  string    `json:"handler"`
	Overhead Resources `json:"overhead"`
	// ClusterOnly names the fields that were given but mean nothing on one machine.
	ClusterOnly []string `json:"clusterOnly,omitempty"`
}

// Secret is a Kubernetes Secret, decoded.
type Secret struct {
	ID
	Data map[string]string `json:"data"`
}
