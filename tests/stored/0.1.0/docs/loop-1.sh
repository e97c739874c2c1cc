tiller run "Make the tests pass" --preset fix --check "pytest -q" --mode edit --allow "bash(pytest *)"
