"""Case files of TTK (ops-test-kit): e2e, aclnn, kernel and geir rows."""
