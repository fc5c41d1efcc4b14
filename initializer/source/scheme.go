package source

// Scheme is a kind of remote source. Its package declares one, and the initializer package lists it.
type Scheme struct {
	// Names are what may stand before ://, in lower case.
	Names []string
	// Form shows people how to write the URI.
	Form string
	// New parses a URI and reads its settings. It makes no connection.
	New func(Target) (Source, error)
	// OnCluster says that a cluster's pods can fetch it too. ClusterSettings are the variables that
	// they read for it, besides Kubeflow's own.
	OnCluster       bool
	ClusterSettings []string
}

// Target is a URI, with what else decides which files it names.
type Target struct {
	// Scheme and Rest are what stands before and after ://.
	Scheme, Rest string
	// Dataset is false for a model.
	Dataset bool
	// Revision is that of an earlier fetch, if this one is to repeat it.
	Revision string
	Env      Env
}
