// Command controllers runs Kubeflow Trainer's and JobSet's own webhooks and controllers on loopback, for
// the cluster tests. It lies in testdata so that their libraries stay out of the module's requirements.
//
// Usage: controllers KUBECONFIG PORT CERTIFICATE-FOLDER
package main

import (
	"log"
	"os"
	"strconv"

	configapi "github.com/kubeflow/trainer/v2/pkg/apis/config/v1alpha1"
	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	trainercontrollers "github.com/kubeflow/trainer/v2/pkg/controller"
	"github.com/kubeflow/trainer/v2/pkg/runtime/core"
	trainerwebhooks "github.com/kubeflow/trainer/v2/pkg/webhooks"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	jobsetcontrollers "sigs.k8s.io/jobset/pkg/controllers"
	jobsetwebhooks "sigs.k8s.io/jobset/pkg/webhooks"
	scheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	volcano "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	ctrl.SetLogger(klog.Background())
	check(trainer.AddToScheme(scheme.Scheme))
	check(jobset.AddToScheme(scheme.Scheme))
	check(scheduling.AddToScheme(scheme.Scheme))
	check(volcano.AddToScheme(scheme.Scheme))
	config := must(clientcmd.BuildConfigFromFlags("", os.Args[1]))
	config.QPS = -1
	manager := must(ctrl.NewManager(config, ctrl.Options{
		Metrics:       metrics.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: must(strconv.Atoi(os.Args[2])), CertDir: os.Args[3]}),
	}))
	ctx := ctrl.SetupSignalHandler()

	runtimes := must(core.New(ctx, manager.GetClient(), manager.GetFieldIndexer(), &configapi.Configuration{}))
	must(trainercontrollers.SetupControllers(manager, runtimes, controller.Options{}))
	must(trainerwebhooks.Setup(manager, runtimes))

	check(jobsetcontrollers.SetupJobSetIndexes(ctx, manager.GetFieldIndexer()))
	check(jobsetcontrollers.NewJobSetReconciler(manager.GetClient(), manager.GetScheme(), manager.GetEventRecorder("jobset")).SetupWithManager(manager))
	check(jobsetwebhooks.Setup(manager))
	check(manager.Start(ctx))
}
