package venv

// OldestUV lets a test run that release.
const OldestUV = oldestUV
