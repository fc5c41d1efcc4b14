// Package e2e tests the built binary as users meet it: real processes, real SQLite and loopback
// servers, each test in a home and a project folder of its own. Tests with the build tag `real` also
// use the Hugging Face Hub, an S3 server and real frameworks.
package e2e
